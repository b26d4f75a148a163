"""The share of a search's time that its group spends training or scoring.

    python -m benchmarks.utilisation --order 5 --preset small --data CL_Benchmark

The flags are those of `tune`. The time runs from the first stored stage to the last stored score.
"""

import sys
import tempfile
from pathlib import Path

from olora_ray import tune
from olora_ray.store.files import Files
from olora_ray.store.tables import read_part


def busy_and_elapsed(results: Path) -> tuple[float, float]:
    """Return the busy and elapsed seconds of the one unbroken search, on one group, in a store."""
    files, work = Files(results), []
    for path in results.glob("stages/*/record.json"):
        record = files.read_json(str(path.relative_to(results))) or {}
        work.append((path.stat().st_mtime, record["train_seconds"]))
    for path in results.glob("tables/answers/*.parquet"):
        part = read_part(files, "answers", path.stem)
        assert part is not None
        work.append((path.stat().st_mtime, float(part[1]["seconds"])))
    (start, _), *later = sorted(work)
    return sum(seconds for _, seconds in later), later[-1][0] - start


def main() -> int:
    with tempfile.TemporaryDirectory() as scratch:
        if status := tune.main([*sys.argv[1:], "--groups", "1", "--results", scratch]):
            return status
        busy, elapsed = busy_and_elapsed(Path(scratch))
    print(f"Training or scoring: {busy:.0f} of {elapsed:.0f} s, {busy / elapsed:.1%}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
