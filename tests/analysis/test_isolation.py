"""A caller cannot change what analysis gives later, and analysis changes nothing of a caller's."""

import subprocess
import sys
from contextlib import suppress
from functools import cached_property, partial

import numpy as np
import pandas as pd

from olora_ray import analysis
from tests.analysis.stores import TASKS, Store, ablation

PROPERTIES = [
    name
    for name, member in vars(analysis.Results).items()
    if isinstance(member, property | cached_property) and not name.startswith("_")
]


def everything(results, run_ids):
    """A call for each public function and each property of `Results`, by name."""
    further = {"compare": run_ids, "loss_changes": [run_ids], "hidden_drift": [run_ids]}
    calls = {
        name: partial(getattr(analysis, name), results, *further.get(name, ()))
        for name in sorted(set(analysis.__all__) - {"Results", "load"})
    }
    return calls | {name: partial(getattr, results, name) for name in PROPERTIES}


def spoil(value):
    if isinstance(value, pd.DataFrame):
        for name in value.select_dtypes(object, exclude="str"):
            for inner in value[name]:
                spoil(inner)
        numbers = value.select_dtypes(float).columns
        value.loc[:, numbers] = -1.0
        value["mine"] = 1
        del value[value.columns[0]]
    elif isinstance(value, np.ndarray):
        with suppress(ValueError):  # It may be read-only.
            value[...] = value.flat[-1] if value.dtype == object else -1
    elif isinstance(value, list):
        value.append("mine")
    elif hasattr(value, "values"):
        for inner in value.values():
            spoil(inner)
        with suppress(TypeError):
            value["mine"] = "mine"


def test_no_edit_of_a_result_changes_a_later_one(tmp_path):
    store = Store(tmp_path, noise=1, detail=True)
    store.search({"a": TASKS[:3]}, seeds=(1, 2))
    sweep = {f"lambda1={value}": {"lambda1": value} for value in (1.0, 2.0)}
    ablation(store, range(2), sweep, TASKS[:3], study="sweep")
    run_ids = [store.add(tasks=TASKS[:3], lambda1=value, study="own") for value in (0.0, 7.0)]
    edited, untouched = (everything(analysis.load(tmp_path), run_ids) for _ in range(2))
    assert {"runs", "metrics", "matrices", "cells", "outcomes"} <= set(edited)
    assert not untouched["sweeps"]().empty
    for call in edited.values():
        spoil(call())
    for name, call in edited.items():
        found, expected = call(), untouched[name]()
        if isinstance(found, pd.DataFrame):
            pd.testing.assert_frame_equal(found, expected, obj=name)
        elif name == "matrices":
            np.testing.assert_equal(dict(found), dict(expected))
        else:
            assert found == expected, name


def test_importing_and_using_it_changes_no_state_of_other_libraries(tmp_path):
    ablation(Store(tmp_path), [0], {"a": {"lambda1": 5.0}}, TASKS[:2])
    script = """
import logging, os, random, sys, warnings
# What these do on their own import is not our doing.
import jinja2, matplotlib.figure, matplotlib.style, numpy, pandas, pyarrow.parquet
import ruamel.yaml, scipy.sparse, scipy.special

def state():
    loggers = {"": logging.root, **logging.root.manager.loggerDict}
    setups = {
        name: (logger.level, list(logger.handlers), logger.propagate, logger.disabled)
        for name, logger in loggers.items() if isinstance(logger, logging.Logger)
    }
    return {
        "logging": {name: s for name, s in setups.items() if s != (0, [], True, False)},
        "warnings": list(warnings.filters),
        "matplotlib": repr(dict(dict.items(matplotlib.rcParams))),
        "pandas": repr(pandas.options.d),
        "numpy": (numpy.geterr(), numpy.get_printoptions(), repr(numpy.random.get_state())),
        "random": random.getstate(),
        "environment": dict(os.environ),
    }

matplotlib.rcParams["font.size"] = 21
before = state()
from olora_ray import analysis
from olora_ray.analysis import report
report.render(analysis.load(sys.argv[1]))
print([name for name, value in state().items() if value != before[name]])
"""
    done = subprocess.run([sys.executable, "-c", script, tmp_path], capture_output=True, text=True)
    assert done.stdout == "[]\n", done.stderr
