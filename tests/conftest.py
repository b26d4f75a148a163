import os

import pytest

# `make test` runs two processes at once. Threads of torch would only fight them for the cores.
os.environ["OMP_NUM_THREADS"] = "1"

SLOWEST_FOLDERS = ("commands", "faults")


def pytest_collection_modifyitems(config, items):
    """A process takes whole folders, whose tests share their fixtures, and the slowest first."""
    if config.pluginmanager.hasplugin("xdist"):
        for item in items:
            item.add_marker(pytest.mark.xdist_group(item.path.parent.name))
        items.sort(key=lambda item: item.path.parent.name not in SLOWEST_FOLDERS)


@pytest.fixture(scope="session", autouse=True)
def _own_environment(tmp_path_factory):
    """Tests never use the developer's results, data or cluster."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("OLORA_RAY_")]:
            patch.delenv(name)
        patch.setenv("OLORA_RAY_RESULTS", str(tmp_path_factory.mktemp("default-results")))
        patch.setenv("RAY_ADDRESS", "local")
        yield
