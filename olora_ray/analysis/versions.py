"""Keeps apart the runs of different versions of a method or a plug-in."""

from collections import defaultdict
from typing import Any

import pandas as pd


def superseded(runs: pd.DataFrame) -> "pd.Series[str]":
    """What each run's set-up gains, such as ", with the older constraint mine@3f2a…".

    The version that ran last adds nothing, so it stands beside all other runs. A study that used
    only an older one moves as a whole, rivals included. `runs` are sorted by their time of ending.
    """
    versions = [_versions(run) for run in runs.itertuples()]
    latest = {name: tag for own in versions for name, tag in own.items()}
    in_study = defaultdict[str, defaultdict[str, set[str]]](lambda: defaultdict(set))
    for study, own in zip(runs.study, versions, strict=True):
        for name, tag in own.items():
            in_study[study][name].add(tag)
    texts = []
    for study, own in zip(runs.study, versions, strict=True):
        shared = {name: min(tags) for name, tags in in_study[study].items() if len(tags) == 1}
        older = sorted(tag for name, tag in (shared | own).items() if tag != latest[name])
        texts.append(f", with the older {' and '.join(older)}" if older else "")
    return pd.Series(texts, runs.index, dtype="str")


def _versions(run: Any) -> dict[str, str]:
    """By the kind and name of each versioned thing that it ran."""
    found = {f"method {run.method}": f"method {run.method}, version {run.method_version}"}
    return found | {tag.rpartition("@")[0]: tag for tag in run.plugins}
