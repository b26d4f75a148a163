"""Imports point down the layers of the package, and only commands lie loose at its top."""

import ast
from pathlib import Path

from olora_ray.__main__ import COMMANDS

PACKAGE = Path(__file__).parents[1] / "olora_ray"
LAYERS = [
    *("__main__", *COMMANDS, "cli", "api", "testing", "trained", "studies", "analysis"),
    *("execution", "search", "runs", "engine", "methods", "backbone", "data", "store"),
    *("plugins", "domain", "settings", "utils", "__version__"),
]
"""From the top down. A layer imports only those after it."""


def imported(file):
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.ImportFrom):
            assert not node.level, f"{file} has a relative import, which this test cannot follow"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


def imports():
    """Yield each file's path within the package, with each dotted name that it imports."""
    for file in PACKAGE.rglob("*.py"):
        path = file.relative_to(PACKAGE).with_suffix("")
        yield from ((path, name.split(".")) for name in imported(file))


def test_every_folder_and_module_has_its_layer():
    parts = {f.relative_to(PACKAGE).parts[0].removesuffix(".py") for f in PACKAGE.rglob("*.py")}
    assert parts - {"__init__"} == set(LAYERS) - {"__version__"}


def test_the_only_loose_modules_are_the_commands_and_the_api():
    loose = {file.stem for file in PACKAGE.glob("*.py")}
    assert loose == {*COMMANDS, "api", "__init__", "__main__"}


def test_no_import_runs_upward():
    upward = {
        (str(path), ".".join(name))
        for path, name in imports()
        if name[0] == "olora_ray" and LAYERS.index(name[1]) < LAYERS.index(path.parts[0])
    }
    assert upward == set()


def test_only_the_ray_back_end_imports_ray():
    assert {str(path.parent) for path, name in imports() if name[0] == "ray"} == {"execution/ray"}


def test_only_one_module_imports_deepspeed():
    assert {str(path) for path, name in imports() if name[0] == "deepspeed"} == {"engine/zero"}
