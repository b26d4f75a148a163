"""Imports point down the picture in docs/design.md, which names every part of the package."""

import ast
import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "olora_ray"


def layers():
    picture = (ROOT / "docs/design.md").read_text().split("```")[1]
    left = [re.split(r"\s{3,}", line)[0] for line in picture.splitlines()]
    return re.findall(r"(\w+)(?:/|\.py)", " ".join(left))


def imported(file):
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


def imports():
    """(part of the package, a dotted name that it imports)"""
    for file in PACKAGE.rglob("*.py"):
        part = file.relative_to(PACKAGE).parts[0].removesuffix(".py")
        yield from ((part, name.split(".")) for name in imported(file))


def test_the_picture_names_every_folder_and_module():
    parts = {f.relative_to(PACKAGE).parts[0].removesuffix(".py") for f in PACKAGE.rglob("*.py")}
    assert sorted(layers()) == sorted(parts - {"__init__"})


def test_no_import_runs_upward():
    depth = {part: index for index, part in enumerate([*layers(), "__version__"])}
    ours = {(part, name[1]) for part, name in imports() if name[0] == "olora_ray"}
    assert {(a, b) for a, b in ours if depth[b] < depth[a]} == set()


def test_only_execution_and_cluster_import_ray():
    assert {part for part, name in imports() if name[0] == "ray"} == {"cluster", "execution"}
