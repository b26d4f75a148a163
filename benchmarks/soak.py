"""Break a search at random moments, and compare it with an unbroken one.

    python -m benchmarks.soak --kills 12 --seed 1

Workers, nodes, Train controllers and the driver are killed, nodes are preempted, and the S3 server
fails for a minute.

A head and two nodes run on this machine, with results on a local S3 server. The tasks are the
demo preset's generated ones. The exit status is 1 if anything differs or stays held.
"""

import argparse
import math
import sys
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from random import Random

import pandas as pd
import psutil

from benchmarks.local_cluster import LocalCluster, Weather, bucket, kill, until
from olora_ray.store.files import Files

VICTIMS = ("worker", "node", "driver", "preemption", "controller", "storage")
OUTAGE_SECONDS = 60

# The columns that name a row. Times, and which run was first to ask for a stage, may differ.
KEYS = {
    "runs": ["run_id"],
    "stages": ["run_id", "position"],
    "scores": ["run_id", "position", "eval_task", "split"],
    "steps": ["stage_id", "step"],
    "answers": ["stage_id", "eval_id", "example_id"],
}
_MAY_DIFFER = ["ended_at", "train_seconds", "eval_seconds", "reused"]


def search_flags(tasks: str, trials: int, workers: int, groups: int) -> list[str]:
    return [
        *f"--preset demo --tasks {tasks} --trials {trials} --confirm 0".split(),
        *f"--workers {workers} --groups {groups} --set token_budget=1024".split(),
        *["--set", "dropout=0.1", "--set", "train_rows=128"],
    ]


def stages_in(results: str) -> int:
    """Count the stages that a store holds."""
    return sum(name.endswith("record.json") for name in Files(results).sizes("stages"))


def search(
    cluster: LocalCluster,
    flags: Sequence[str],
    results: str,
    kills: Sequence[tuple[int, str]],
    random: Random,
    node_cpus: int,
    weather: Weather,
    outage: float = OUTAGE_SECONDS,
) -> Counter[str]:
    """Run a search to its end. Each kill comes soon after that many stages are stored."""
    driver = cluster.command("tune", *flags, "--results", results)
    done = Counter[str]()
    for stages, victim in kills:

        def is_due(stages: int = stages, victim: str = victim) -> bool:
            return stages_in(results) >= stages and bool(victim == "driver" or cluster.workers())

        until(lambda driver=driver: driver.poll() is not None or is_due(), f"stage {stages}")
        time.sleep(random.uniform(0, 0.5))
        if driver.poll() is not None:
            break
        if victim == "worker":
            with suppress(psutil.NoSuchProcess):
                random.choice(until(cluster.workers, "a worker")).kill()
        elif victim == "controller":
            with suppress(psutil.NoSuchProcess):
                random.choice(until(cluster.controllers, "a controller")).kill()
        elif victim == "storage":
            weather.fails_until = time.monotonic() + outage
            time.sleep(outage)
        elif victim in ("node", "preemption"):
            busy = {parent.pid for worker in cluster.workers() for parent in worker.parents()}
            node = random.choice([n for n in cluster.nodes if n.pid in busy] or cluster.nodes)
            cluster.nodes.remove(node)
            if victim == "preemption":
                cluster.drain(node, seconds=1)
            kill(node)
            cluster.add_node(node_cpus)
        else:
            driver.kill()
            driver.wait()
            driver = cluster.command("tune", *flags, "--results", results)
        done[victim] += 1
        print(f"{time.strftime('%X')}  {victim}; {stages_in(results)} stages", flush=True)
    until(lambda: driver.poll() is not None, "the search", 1800)
    if driver.returncode != 0:
        raise RuntimeError(f"the search failed:\n{cluster.output(driver)}")
    return done


def differences(unbroken: str, broken: str) -> list[str]:
    """List how the tables of two stores differ, apart from the columns that may."""
    found = []
    for table, keys in KEYS.items():
        wanted, got = (_read(results, table, keys) for results in (unbroken, broken))
        if got.duplicated(keys).any():
            found.append(f"{table} has a row twice")
        if not got.equals(wanted):
            found.append(f"{table} differs: {len(got)} rows against {len(wanted)}")
    return found


def _read(results: str, table: str, keys: list[str]) -> pd.DataFrame:
    files = Files(results)
    rows = pd.read_parquet(files.path(f"tables/{table}"), filesystem=files.system)
    rows = rows.drop(columns=_MAY_DIFFER, errors="ignore")
    return rows.sort_values(keys, ignore_index=True).map(repr)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=12)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--trials", type=int, default=24)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--groups", type=int, default=1)
    arguments = parser.parse_args()
    flags = search_flags(
        "yelp,amazon,IMDB,CB", arguments.trials, arguments.workers, arguments.groups
    )
    random = Random(arguments.seed)
    cpus = math.ceil(arguments.workers * arguments.groups / 2)
    with bucket(weather := Weather()) as location, LocalCluster() as cluster:
        for _ in range(2):
            cluster.add_node(cpus)
        unbroken, broken = location("unbroken"), location("broken")
        search(cluster, flags, unbroken, [], random, cpus, weather)
        total = stages_in(unbroken)
        moments = sorted(random.randrange(int(0.8 * total)) for _ in range(arguments.kills))
        victims = random.sample((VICTIMS * arguments.kills)[: arguments.kills], arguments.kills)
        kills = list(zip(moments, victims, strict=True))
        done = search(cluster, flags, broken, kills, random, cpus, weather)
        problems = differences(unbroken, broken) + [f"{name} is held" for name in cluster.held()]
    if done.total() < arguments.kills:
        problems.append("the search ended before the last kill; raise --trials")
    print(f"{total} stages; kills: {dict(done)}.")
    print("\n".join(problems) or "All five tables are equal, no row is twice, and nothing is held.")
    return bool(problems)


if __name__ == "__main__":
    sys.exit(main())
