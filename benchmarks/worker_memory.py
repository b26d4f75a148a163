"""Hold the memory that a dry run states against the peak of the real run, on a CPU under Linux.

Every argument goes to `train --local`, which has its one worker in the process that is measured.
"""

import re
import resource
import subprocess
import sys
import tempfile


def main() -> None:
    with tempfile.TemporaryDirectory() as results:
        train = [sys.executable, "-m", "olora_ray.train", "--local", "--results", results]
        printed = subprocess.check_output([*train, *sys.argv[1:], "--dry-run"], text=True)
        subprocess.run([*train, *sys.argv[1:]], stdout=subprocess.DEVNULL, check=True)
    (stated,) = map(float, re.findall(r"Memory: about ([\d.]+) GB", printed))
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e9
    print(f"stated {stated:.1f} GB, peak {peak:.1f} GB, ratio {stated / peak:.2f}")


if __name__ == "__main__":
    main()
