"""The manual's links lead somewhere, and its generated tables match their declarations."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.test_layers import LAYERS

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def prose(page):
    return re.sub(r"(?ms)^ *```.*?^ *```", "", page.read_text())


def anchors(page):
    """List the anchors of a page's headings, as GitHub makes them."""
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def links(page):
    """Yield the file and the anchor of each relative link."""
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page)):
        path, _, anchor = link.partition("#")
        yield (page.parent / path).resolve() if path else page, anchor


@each_page
def test_every_link_resolves(page):
    broken = [
        f"{target}#{anchor}"
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert broken == []


@each_page
def test_every_named_path_exists(page):
    """A path that has a placeholder, such as NAME, is checked up to its folder."""
    folders = "olora_ray|tests|benchmarks|examples|findings|clusters|docs"
    paths = re.findall(rf"(?<![\w/.-])(?:{folders})/[\w./-]*", page.read_text())
    paths = [re.sub(r"[A-Z]{4,}.*", "", path).rstrip(".") for path in paths]
    assert [path for path in paths if not (ROOT / path).exists()] == []


def test_the_readme_links_to_every_page():
    linked = {target for target, _ in links(ROOT / "README.md")}
    assert set(PAGES) - linked == {ROOT / "README.md"}


def test_source_files_name_only_pages_that_exist():
    folders = "olora_ray", "benchmarks", "clusters", "findings"
    files = [file for folder in folders for file in (ROOT / folder).rglob("*")]
    texts = [
        file.read_text() for file in files if file.suffix in (".py", ".yaml", ".sh", ".sbatch")
    ]
    named = {page for text in texts for page in re.findall(r"docs/[\w/-]+\.md", text)}
    assert named
    assert {page for page in named if not (ROOT / page).exists()} == set()


def test_the_generated_tables_are_up_to_date(tmp_path):
    # In a new process, which has none of the plug-ins that other tests register.
    fresh = shutil.copytree(ROOT / "docs/reference", tmp_path / "reference")
    subprocess.run([sys.executable, "-m", "docs.generate", fresh], cwd=ROOT, check=True)
    for page in fresh.iterdir():
        committed = (ROOT / "docs/reference" / page.name).read_text()
        assert committed == page.read_text(), f"{page.name} is stale. Run: python -m docs.generate"


def test_the_map_of_the_package_lists_its_layers_in_sequence():
    folders = [layer for layer in LAYERS if (ROOT / "olora_ray" / layer).is_dir()]
    table = re.search(r"(?m)^\| layer .*\n(\|.*\n)+", (ROOT / "CONTRIBUTING.md").read_text())[0]
    assert re.findall(r"(?m)^\| `(\w+)/` \|", table) == folders
