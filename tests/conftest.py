import gc
import os
import sys
from contextlib import redirect_stderr, suppress

import pytest

# `make test` runs two processes at once. Threads of torch would only fight them for the cores.
os.environ["OMP_NUM_THREADS"] = "1"
gc.set_threshold(50_000)  # Frequent collections slow imports and pandas.

# rouge_score's absl keeps the stderr that it finds, and closes it when an older MLflow resets
# logging. So it must not find pytest's.
with suppress(ImportError), redirect_stderr(sys.__stderr__):
    import absl.logging  # noqa: F401

LONGEST_FIRST = (
    *("faults/test_cluster", "commands/", "faults/test_examples", "faults/test_private_ray"),
    *("docs/test_tutorial", "analysis/", "studies/", "engine/test_zero", "engine/test_device"),
)
"""Starting with these keeps both processes busy until the end. The tests of ZeRO take every core,
so they come well after those on Ray, whose workers have a low priority and would starve."""


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: left to `make test-all`")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """A process takes whole files, and the longest first. `commands/` share one warm group."""

    def place(item):
        places = (n for n, start in enumerate(LONGEST_FIRST) if f"tests/{start}" in item.nodeid)
        return next(places, len(LONGEST_FIRST))

    items.sort(key=place)
    if config.pluginmanager.hasplugin("xdist"):
        for item in items:
            folder = item.path.parent.name
            group = folder if folder == "commands" else f"{folder}-{item.path.stem}"
            item.add_marker(pytest.mark.xdist_group(group))


def pytest_collection_finish():
    gc.freeze()  # Collections then skip the libraries, which makes them quick.


@pytest.fixture(scope="session", autouse=True)
def _own_environment(tmp_path_factory):
    """Tests never use the developer's results, data or cluster."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("OLORA_RAY_")]:
            patch.delenv(name)
        patch.setenv("OLORA_RAY_RESULTS", str(tmp_path_factory.mktemp("default-results")))
        patch.setenv("RAY_ADDRESS", "local")
        yield
