"""What is printed fits its screen, its page and its figure."""

import re
import shutil
import subprocess
from itertools import combinations

import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.transforms import Affine2D, Bbox

from olora_ray import analysis
from olora_ray.analysis.report.chapter import chapters
from olora_ray.analysis.report.drawing import drawings, in_our_style
from olora_ray.analyze import main
from olora_ray.data.benchmarks.olora import ORDERS
from olora_ray.methods import METHODS
from tests.analysis.stores import TASKS, Store, ablation
from tests.findings.pages import ROOT

pytestmark = pytest.mark.slow

LONG = ("task1290_xsum_summarization", "reviews of household goods, 2024", "CB", "任务 $x_1$ é")


def outline(text, renderer):
    """Its four corners, which for slanted text enclose far less than its upright box does."""
    upright, angle = text.get_window_extent(renderer), text.get_rotation()
    text.set_rotation(0)
    level = text.get_window_extent(renderer)
    text.set_rotation(angle)
    corners = [(x, y) for x, y in ((-1, -1), (1, -1), (1, 1), (-1, 1))]
    # Less a little of the blank that a font leaves around its letters.
    place = Affine2D().scale(level.width / 2 - 0.5, level.height / 2 - 1).rotate_deg(angle)
    return upright, place.translate(*upright.get_points().mean(axis=0)).transform(corners)


def meet(one, other):
    """Two rectangles are apart if they are along the side of either."""
    sides = [corners[n + 1] - corners[n] for corners in (one, other) for n in (0, 1)]
    spans = [(one @ side, other @ side) for side in sides]
    return all(a.min() < b.max() and b.min() < a.max() for a, b in spans)


def faults(figure):
    """Texts that cover each other, or that the edge cuts."""
    drawn, draw = {}, Text.draw

    def noted(text, renderer):
        if text.get_visible() and text.get_text().strip():
            drawn[text] = None
        draw(text, renderer)

    canvas = FigureCanvasAgg(figure)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Text, "draw", noted)
        canvas.draw()
    shapes = [(text.get_text(), *outline(text, canvas.get_renderer())) for text in drawn]
    page = figure.bbox.padded(1)
    found = [name for name, box, _ in shapes if Bbox.union([page, box]).bounds != page.bounds]
    return found + [
        (one[0], other[0])
        for one, other in combinations(shapes, 2)
        if one[1].overlaps(other[1]) and meet(one[2], other[2])
    ]


def test_the_check_finds_text_that_is_covered_or_cut():
    figure = Figure()
    for x, name, angle in [(0.5, "one", 0), (0.51, "two", 45), (0.1, "free", 0), (0.99, "cut", 0)]:
        figure.text(x, 0.5, name, rotation=angle)
    assert faults(figure) == ["cut", ("one", "two")]


def a_search(folder):
    store = Store(folder, lambda settings, _: (80, 1 / (1 + settings["lambda1"])), 1, detail=True)
    store.search({"5": ORDERS[5]}, seeds=(1, 2), data_source="generated")


def long_names(folder):
    store = Store(folder, noise=1, detail=True)
    store.search({",".join(LONG): LONG}, seeds=(1, 2), study="a-study-with-a-name-" * 3)
    variants = {f"lambda1={value:g}": {"lambda1": value} for value in (1e-5, 1e-4, 0.00123, 1e4)}
    variants |= {"rank=2, learning_rate=0.003, penalty=squared and so on " * 2: {"rank": 2}}
    ablation(store, range(3), variants, LONG)


def every_method(folder):
    variants = {spec.title: {"method": name, "rank": 3} for name, spec in METHODS.items()}
    ablation(Store(folder, noise=2), range(2), variants)


def many_setups(folder):
    store = Store(folder, noise=2)
    for number in range(12):
        variants = {f"a long name of variant {n} " * 3: {"rank": n + 1} for n in range(number * 4)}
        ablation(store, range(2), variants, TASKS[:2], model=f"model {number} " * 30)


@pytest.fixture(scope="module")
def folder(request, tmp_path_factory):
    if isinstance(request.param, str):
        return ROOT / "findings" / request.param
    request.param(made := tmp_path_factory.mktemp("store"))
    return made


@pytest.mark.filterwarnings("ignore:Glyph")
@pytest.mark.parametrize(
    "folder", [a_search, long_names, every_method, "constraints"], indirect=True
)
def test_no_text_of_a_figure_is_covered_or_cut(folder):
    with in_our_style():
        (chapter,) = chapters(analysis.load(folder))
        found = {drawing.name: faults(drawing.figure) for drawing in drawings(chapter)}
    assert len(found) > 4
    assert {name: texts for name, texts in found.items() if texts} == {}


@pytest.mark.parametrize(
    "folder", [long_names, many_setups, "constraints", "methods"], indirect=True
)
def test_the_terminal_gets_two_screens_and_a_way_to_the_rest(folder, capsys):
    assert main([str(folder)]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert sum(-(-len(line) // 100) or 1 for line in lines) <= 48
    assert max(len(line) for line in lines if "olora-ray" not in line) <= 100
    assert [line for line in lines if "--all" in line and "--html" in line]


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="TeX is not installed")
@pytest.mark.parametrize("folder", [long_names, "constraints"], indirect=True)
def test_latex_tables_compile_and_fit_the_page(folder, tmp_path):
    assert main([str(folder), "--tables", str(tmp_path), "--table-format", "tex"]) == 0
    names = [path.stem for path in tmp_path.glob("*.tex")]
    assert "lambda1=" not in (tmp_path / "comparisons.tex").read_text()
    body = "".join(f"\\input{{{name}}}\\clearpage\n" for name in names)
    (tmp_path / "paper.tex").write_text(
        "\\documentclass{article}\\usepackage{booktabs,graphicx}\n"
        f"\\begin{{document}}\n{body}\\end{{document}}\n"
    )
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout[-2000:]
    assert not re.findall("Overfull.*", done.stdout)
