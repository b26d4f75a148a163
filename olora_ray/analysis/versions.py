"""Keep apart runs that share a name, but had other rows, other code or another winner."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import PurePath
from typing import Any

import pandas as pd

from olora_ray.analysis.grouping import same_but_for_seed
from olora_ray.analysis.settings import DECIDING_ROWS
from olora_ray.domain.ids import digest
from olora_ray.domain.labels import REPLACED, TRANSFERRED, Label
from olora_ray.runs.data_ids import parsed
from olora_ray.runs.datasets import SIZES
from olora_ray.settings.declarations import HELPERS

_READ_ALIKE = [*DECIDING_ROWS, "data_source", "model_revision", "scoring"]
"""Where these columns are equal, the same files give the same tokens and the same evaluation."""
_FOUND = (Label.WINNER, Label.BEST_CONSTANT, Label.BEST_OLORA_CONSTANT)
"""The labels of confirmation runs whose schedule a search found."""

Versions = dict[tuple[Any, ...], object]
"""The version of each thing that a run used. A key starts with "code" or "rows", then a name."""


def set_apart(
    runs: pd.DataFrame, stages: pd.DataFrame, scores: pd.DataFrame, folders: Mapping[str, str]
) -> pd.DataFrame:
    """Give the runs that used an older version of rows or code a set-up of their own.

    The version that ran last keeps the plain set-up. If a study used only an older version, all its
    runs move, so that they can still be paired. `runs` must be sorted by their time of ending.

    Args:
        folders: the data folder of each study that has recorded one.
    """
    of_rows = _row_versions(runs, stages, scores)
    versions = [_code_versions(run) | of_rows.get(run.run_id, {}) for run in runs.itertuples()]
    latest = {key: version for own in versions for key, version in own.items()}
    in_study = defaultdict[str, defaultdict[Any, set[object]]](lambda: defaultdict(set))
    for study, own in zip(runs.study, versions, strict=True):
        for key, version in own.items():
            in_study[study][key].add(version)
    shared = {
        study: {key: next(iter(seen)) for key, seen in used.items() if len(seen) == 1}
        for study, used in in_study.items()
    }
    read_last = {
        key: folders.get(s) for s, own in zip(runs.study, versions, strict=True) for key in own
    }
    texts = []
    for study, own in zip(runs.study, versions, strict=True):
        older = {k: v for k, v in (shared[study] | own).items() if v != latest[k]}
        folder = folders.get(study)
        is_elsewhere = any(read_last[key] not in (None, folder) for key in older)
        texts.append(_in_words(older, folder if is_elsewhere else None))
    outdated = pd.Series(texts, runs.index, dtype="str")
    apart = {
        name: pd.factorize(runs[name].astype("str") + " " + outdated)[0]
        for name in ("context", "recipe")
    }
    setup = runs.setup.mask(outdated != "", runs.setup + ", with " + outdated)
    return runs.assign(setup=setup, outdated=outdated, **apart)


def with_replaced_marked(runs: pd.DataFrame) -> pd.DataFrame:
    """Put "replaced" before the label of confirmation runs whose schedule has been superseded."""
    is_found = runs.purpose.isin(_FOUND) | runs.purpose.str.startswith(TRANSFERRED)
    place = [runs.study, runs.task_order]
    # A winner that is confirmed on the rows that its search held out is still that winner.
    schedule = pd.Series(same_but_for_seed(runs, ignoring=["validation_rows"]), runs.index)
    latest = schedule.where(is_found).groupby([*place, runs.label]).transform("last")
    winner = schedule.where(runs.won & runs.searched).groupby(place).transform("last")
    standing = winner.where(runs.purpose == Label.WINNER).fillna(latest)
    is_replaced = is_found & (schedule != standing)
    label = runs.label.mask(is_replaced, f"{REPLACED} " + runs.label)
    return runs.assign(label=label, purpose=runs.purpose.mask(is_replaced, label))


def _code_versions(run: Any) -> Versions:
    """Return the versions of the method, the plug-ins and any further models that a run used."""
    tags = {f"method {run.method}": f"method {run.method}, version {run.method_version}"}
    tags |= {tag.rpartition("@")[0]: tag for tag in run.plugins}
    for name in HELPERS:
        if pd.notna(revision := getattr(run, f"{name}_revision")):
            tags[f"{name} {getattr(run, name)}"] = f"{name} {getattr(run, name)}@{revision[:7]}"
    if not run.own_setup and pd.notna(run.model_revision):  # Its set-up names its twin's model.
        tags[f"model of {run.study}/{run.label}"] = f"model {run.model}@{run.model_revision[:7]}"
    return {("code", name): tag for name, tag in tags.items()}


def _row_versions(
    runs: pd.DataFrame, stages: pd.DataFrame, scores: pd.DataFrame
) -> dict[str, Versions]:
    """Return, by run id, the version that it read of each split that has had several.

    Versions are counted from 0.
    """
    columns = ["run_id", "task", "part", "rows_id"]
    # A method that learns all tasks at once has one stage, whose rows depend on the set of tasks.
    pooled = stages.run_id.map(dict(zip(runs.run_id, runs.tasks.map(sorted).map(str), strict=True)))
    trained = stages.assign(part=pooled.where(stages.task == "all tasks", "train"))
    parts = [
        trained[columns],
        runs.assign(task=runs.prelude, part="prelude", rows_id=runs.prelude_rows_id)[columns],
        scores.assign(task=scores.eval_task, part=scores.split, rows_id=scores.eval_id)[columns],
    ]
    reading = runs[["run_id"]].assign(reading=runs.groupby(_READ_ALIKE, dropna=False).ngroup())
    used = reading[runs.role != "imported"].merge(pd.concat(parts).dropna().drop_duplicates())
    used = pd.concat([used, _texts_read(runs)])
    keys = ["task", "part", "reading"]
    used = used[used.groupby(keys).rows_id.transform("nunique") > 1]
    found = defaultdict[str, Versions](dict)
    for key, rows in used.groupby(keys):
        for run_id, number in zip(rows.run_id, pd.factorize(rows.rows_id)[0], strict=True):
            found[run_id]["rows", *key] = int(number)
    return found


def _texts_read(runs: pd.DataFrame) -> pd.DataFrame:
    """List what runs read from folders, by its text, which is the same whatever their tokens."""
    sampling = runs.groupby(["data_source", *SIZES], dropna=False).ngroup()
    rows = [
        (run_id, -1 - number, *parsed(entry))  # Negative, and so apart from the other readings.
        for run_id, number, entries in zip(runs.run_id, sampling, runs.data_ids, strict=True)
        for entry in (() if entries is None else entries)
    ]
    return pd.DataFrame(rows, columns=["run_id", "reading", "task", "part", "rows_id"])


def _in_words(older: Versions, folder: str | None) -> str:
    """Describe older versions, as in "the older method ewc, version 1".

    Args:
        folder: where the rows came from, if the latest version came from another folder.
    """
    words = [f"the older {tag}" for key, tag in sorted(older.items()) if key[0] == "code"]
    rows = sorted({(*key[1:3], number) for key, number in older.items() if key[0] == "rows"})
    if tasks := list(dict.fromkeys(str(task) for task, *_ in rows)):
        names = ", ".join(tasks) if len(tasks) <= 3 else f"{len(tasks)} tasks"
        which = f"an earlier version of {names}"
        if folder:
            which = f"the rows of {names} in {'/'.join(PurePath(folder).parts[-2:])}"
        words.append(f"{which} ({digest(rows)[:4]})")
    return " and ".join(words)
