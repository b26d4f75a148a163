"""The command that gives a study the seeds that it lacks."""

import shlex
from itertools import count, islice

from olora_ray.analysis.results import Results
from olora_ray.analysis.tables.sweeps import TRAINED

_MOST_LISTED = 12


def command_for(results: Results, study: str, seeds: int) -> str:
    """The study's own command, extended to so many seeds. Without a record of it, a sketch."""
    runs = results.runs[results.runs.study == study]
    if study == TRAINED:
        runs = results.runs[results.runs.role == "train"]
    is_search = runs.role.isin(["trial", "baseline"]).any()
    name = "tune" if is_search else "train" if study == TRAINED else "ablate"
    sketch = f"olora-ray {name} …" + f" --study {shlex.quote(study)}" * (study != TRAINED)
    command = results.commands.get(study)
    if is_search:
        flag, values = "--confirm", str(seeds)
    else:
        has = sorted(set(runs.seed.dropna()))
        new = list(islice(count(max(has, default=0) + 1), max(seeds - len(has), 1)))
        listed = " ".join(map(str, new))
        flag, values = (
            "--seed",
            listed if len(new) <= _MOST_LISTED else f"$(seq {new[0]} {new[-1]})",
        )
    if command:
        words = without(shlex.split(command), flag, "--max-hours", "--max-seeds")
        return f"{shlex.join(words)} {flag} {values}"
    return f"{sketch} {flag} {values}"


def without(words: list[str], *flags: str) -> list[str]:
    """A command line less these flags and their values."""
    kept, is_dropped = [], False
    for word in words:
        if word.startswith("--"):
            is_dropped = word in flags
        if not is_dropped:
            kept.append(word)
    return kept
