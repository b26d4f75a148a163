"""The command that gives a study the seeds that it lacks."""

import shlex
from itertools import count, islice

import pandas as pd

from olora_ray.analysis.report import wording
from olora_ray.analysis.report.chapter import Chapter
from olora_ray.analysis.report.wording import METRIC_NAMES
from olora_ray.analysis.results import Results
from olora_ray.analysis.tables.sweeps import TRAINED

_MOST_LISTED = 12


def more_seeds(chapter: Chapter) -> list[tuple[str, str]]:
    """For each study with an open verdict, say what the first one needs and give the command."""
    if (rows := chapter.headline[chapter.headline.study != ""]).empty:
        return []
    rows = rows.assign(name=wording.names_of(rows), first=pd.factorize(rows.study)[0])
    rows = rows.assign(contrast=pd.factorize(rows["name"])[0], place=wording.metric_places(rows))
    rows = rows.dropna(subset="seeds_needed").sort_values(["first", "contrast", "place"])
    return [
        (
            f"{row.name} needs {wording.seeds_needed(row)} seeds for {METRIC_NAMES[row.metric]}",
            _command_for(chapter.results, row.study, row.seeds_needed),
        )
        for row in rows.drop_duplicates("study").itertuples()
    ]


def _command_for(results: Results, study: str, seeds: int) -> str:
    """Extend the study's stored command to so many seeds. Without one, sketch the command."""
    runs = results.runs[results.runs.study == study]
    if study == TRAINED:
        runs = results.runs[results.runs.role == "train"]
    is_search = runs.role.isin(["trial", "baseline"]).any()
    name = "tune" if is_search else "train" if study == TRAINED else "ablate"
    sketch = f"olora-ray {name} …"
    if study != TRAINED:
        sketch += f" --study {shlex.quote(study)}"
    command = results.commands.get(study)
    if is_search:
        flag, values = "--confirm", str(seeds)
    else:
        present = sorted(set(runs.seed.dropna()))
        new = list(islice(count(max(present, default=0) + 1), max(seeds - len(present), 1)))
        listed = " ".join(map(str, new))
        flag, values = (
            "--seed",
            listed if len(new) <= _MOST_LISTED else f"$(seq {new[0]} {new[-1]})",
        )
    if command:
        words = _without(shlex.split(command), flag, "--max-hours", "--max-seeds")
        return f"{shlex.join(words)} {flag} {values}"
    return f"{sketch} {flag} {values}"


def _without(words: list[str], *flags: str) -> list[str]:
    """Drop these flags and their values from a command line."""
    kept, is_dropped = [], False
    for word in words:
        if word.startswith("--"):
            is_dropped = word in flags
        if not is_dropped:
            kept.append(word)
    return kept
