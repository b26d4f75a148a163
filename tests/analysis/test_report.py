import base64
import csv
import io
import json
import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import pandas as pd
import pytest
from matplotlib.colors import same_color

from olora_ray import analysis
from olora_ray.analysis import formats, report
from olora_ray.analysis.report.chapter import chapters
from olora_ray.analysis.report.display import text_tables
from olora_ray.analysis.report.drawing import drawings
from olora_ray.analysis.report.figures import accuracy, front
from olora_ray.analysis.report.terms import TERMS
from olora_ray.analysis.report.usage import usage
from olora_ray.analyze import main
from olora_ray.domain import marks
from olora_ray.store.files import FORMAT
from olora_ray.store.studies import write_study
from tests.analysis.stores import OLORA, TASKS, Store, chapter_of

ODD = ("<script>", "=1+1", r"$\x{$|_")


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text, self.figures, self.links = set(), "", {}, []
        self.anchors, self.files = {}, {}
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        attributes = dict(attributes)
        self.links += [attributes[name] for name in ("src", "href") if name in attributes]
        if "id" in attributes:
            assert attributes["id"] not in self.anchors
            self.anchors[attributes["id"]] = len(self.text)
        if "download" in attributes:
            content = base64.b64decode(attributes["href"].partition(",")[2])
            self.files[attributes["download"]] = content.decode()
        if tag == "img":
            svg = base64.b64decode(attributes["src"].partition(",")[2])
            self.figures[attributes["alt"]] = ElementTree.fromstring(svg)

    def handle_data(self, data):
        self.text += "" if self.lasttag in ("style", "title") else f"{data} "


def texts(svg):
    return {"".join(element.itertext()) for element in svg.iterfind(".//{*}text")}


@pytest.fixture(scope="module")
def odd(tmp_path_factory):
    """A search on generated data, whose tasks have names that programs like to run."""
    store = Store(tmp_path_factory.mktemp("odd"), noise=1, detail=True)
    store.search({",".join(ODD): ODD}, seeds=(1, 2), data_source="generated")
    return store.files.location


@pytest.fixture(scope="module")
def page(odd):
    return Page(report.render(analysis.load(odd)))


def test_every_figure_names_its_study_and_has_the_mark_of_generated_data(odd, page):
    (chapter,) = chapters(analysis.load(odd))
    stamps = {d.spec.name: " ".join(d.figure.get_suptitle().split()) for d in drawings(chapter)}
    assert set(stamps) == {
        *("answer", "schedule", "tree", "front", "curves", "matrix", "interference"),
        *("effects-by-task", "effects-by-position", "predictors"),
        *("loss-terms", "loss-change", "drift"),
    }
    for stamp in stamps.values():
        assert all(part in stamp for part in ("Study: study", "O-LoRA", "generated data"))
    assert marks.SENTENCES[marks.GENERATED] in page.text


def test_every_link_leads_somewhere_and_every_table_and_figure_can_be_saved(page):
    places = {link[1:] for link in page.links if link.startswith("#")}
    assert len(places) > 20 and places <= set(page.anchors)
    shown = [name.removeprefix("setup1-") for name in page.anchors if name[-4:] in ("-csv", "-svg")]
    assert {f"{name[:-4]}.{name[-3:]}" for name in shown} <= set(page.files)
    assert len(shown) > 10 and "details" not in page.tags
    arms = pd.read_csv(io.StringIO(page.files["arms.csv"]))
    assert f"{arms.average_accuracy_difference[1]:+.1f} (" in page.text
    assert arms.setup.str.contains("generated data").all()


def test_a_term_is_explained_only_if_it_is_used_and_before_the_next_section(page):
    sections = [at for name, at in page.anchors.items() if re.search("section|next", name)]
    explained = [term for term in TERMS if term.anchor in page.anchors]
    assert 10 < len(explained) < len(TERMS) - 10
    start = page.text.index("Study study")  # The contents come before it.
    for term in TERMS:
        uses = [at for at in [term.find(page.text[start:].replace(term.meaning, ""))] if at]
        assert bool(uses) == (term in explained), term.name
    for term in explained:
        first = start + term.find(page.text[start:]).start()
        assert not [at for at in sections if first < at <= page.anchors[term.anchor]], term.name


def test_the_page_needs_nothing_else_and_names_stay_text(page):
    assert all(link.startswith(("data:", "#")) for link in page.links)
    assert "script" not in page.tags
    assert all(name in page.text for name in ODD)
    assert not any(svg.findall(".//{*}script") for svg in page.figures.values())
    assert texts(ElementTree.fromstring(page.files["matrix-1.svg"])) >= set(ODD)
    cells = [cell for row in csv.reader(io.StringIO(page.files["tasks.csv"])) for cell in row]
    assert "'=1+1" in cells


def test_names_stay_text_in_every_table_format(odd, tmp_path, capsys):
    for suffix in ("csv", "md", "tex"):
        assert main([odd, "--tables", str(tmp_path), "--table-format", suffix, "--all"]) == 0
    assert "<script>" in capsys.readouterr().out
    cells = [c for p in tmp_path.glob("*.csv") for row in csv.reader(p.open()) for c in row]
    assert "'=1+1" in cells
    assert not [cell for cell in cells if cell.startswith("=")]
    markdown, latex = ((tmp_path / f"interference.{s}").read_text() for s in ("md", "tex"))
    assert "&lt;script&gt;" in markdown
    assert r"\$\\x\{\$\|\_" in markdown
    assert r"\$\textbackslash{}x\{\$\textbar{}\_" in latex
    assert all(path.read_text().isascii() for path in tmp_path.glob("*.tex"))
    assert "generated data" in markdown and "generated data" in latex


def test_csv_defuses_text_but_keeps_negative_numbers():
    rows = pd.DataFrame({"@name": ["-2+3", "\t=A1", "a\r=A1", "-1"], "value": [-1.5, None, 2, 0]})
    assert list(csv.reader(io.StringIO(formats.as_csv(rows), newline=""))) == [
        ["'@name", "value"],
        ["'-2+3", "-1.5"],
        ["'\t=A1", ""],
        ["a\r=A1", "2.0"],
        ["-1", "0.0"],
    ]


def test_control_characters_never_reach_the_terminal(tmp_path, capsys):
    Store(tmp_path).add(tasks=["a\x1b[2J"], label="b\x07", study="c\x9b")
    assert main([str(tmp_path)]) == 0
    assert not re.search("[\x1b\x07\x9b]", capsys.readouterr().out)


def test_json_is_strict_and_alone_on_standard_output(odd, capsys):
    assert main([odd, "--json"]) == 0
    record = json.loads(capsys.readouterr().out, parse_constant=pytest.fail)
    assert (record["format"], record["answers"][0]["generated"]) == (FORMAT, True)
    assert {run["forward_transfer"] for run in record["runs"]} == {None}


@pytest.mark.parametrize(("suffix", "start"), [("svg", b"<?xml"), ("pdf", b"%PDF")])
def test_figures_are_saved_under_names_of_our_own(tmp_path, suffix, start):
    Store(tmp_path).add(tasks=["../up"])
    assert main([str(tmp_path), "--figures", str(tmp_path / "f"), "--figure-format", suffix]) == 0
    saved = {path.name: path.read_bytes()[: len(start)] for path in (tmp_path / "f").iterdir()}
    assert saved == {f"matrix-1.{suffix}": start, f"answer.{suffix}": start}


def test_an_empty_store_gets_a_page_and_empty_frames(tmp_path, capsys):
    assert "No run has ended here yet." in Page(report.render(analysis.load(tmp_path))).text
    assert main([str(tmp_path), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["runs"] == []
    results = analysis.load(tmp_path)
    for name in set(analysis.__all__) - {
        "Results",
        "load",
        "compare",
        "hidden_drift",
        "loss_changes",
    }:
        assert getattr(analysis, name)(results).empty


@pytest.mark.parametrize(
    "run",
    [
        {"stop": 2, "role": "trial", "label": "candidate"},
        {"stop": 0, "status": "failed", "error": "<b>diverged</b>"},
        {"stop": 1, "status": "failed", "error": "<b>diverged</b>"},
    ],
    ids=str,
)
def test_a_study_with_no_finished_run_says_so(tmp_path, run):
    Store(tmp_path).add(**run)
    text = Page(report.render(analysis.load(tmp_path))).text
    assert "No run has been scored on its whole order yet." in " ".join(text.split())
    assert run.get("error", "") in text


def test_a_trained_run_keeps_its_name_and_is_no_search(tmp_path):
    store = Store(tmp_path)
    winners = {"1": store.add(splits=("validation", "test"))}
    write_study(store.files, "study", {"winners": winners})
    (chapter,) = chapters(analysis.load(tmp_path))
    assert [arm.name for arm in chapter.featured_orders[0].arms] == ["O-LoRA"]
    assert not {"schedule", "tree"} & {drawing.spec.name for drawing in drawings(chapter)}


def test_the_featured_run_is_chosen_on_validation_and_drawn_from_the_top(tmp_path):
    store = Store(tmp_path)
    trial = {"role": "trial", "label": "constant", "splits": ("validation",), **OLORA}
    runs = [store.add(lambda1=value, **trial) for value in (5.0, 0.0)]
    chapter = chapter_of(store)
    (order,) = chapter.featured_orders
    assert [(arm.name, arm.run_ids) for arm in order.arms] == [
        ("best so far (O-LoRA, λ1 = 5)", runs[:1]),
        ("no constraint", runs[1:]),
    ]
    assert usage(chapter.subject) is None
    assert all(panel.yaxis_inverted() for panel in accuracy.matrix(chapter, order).axes[:2])


def test_with_two_searches_the_opening_figures_and_tables_show_one_winner(tmp_path):
    store = Store(tmp_path, noise=0.5)
    winners = store.search({"1": TASKS}, seeds=(1, 2), study="confirmed", **OLORA)
    trial = {"role": "trial", "label": "constant", "splits": ("validation",), "task_order": "1"}
    later = [store.add(lambda1=value, study="later", **trial, **OLORA) for value in (70.0, 0.0)]
    write_study(store.files, "later", {"winners": {"1": later[0]}})
    chapter = chapter_of(store)
    winner, other = (study.advice.arm for study in chapter.studies)
    assert winner != other and winner in report.sentences(chapter)[0]
    assert usage(chapter.subject).run_id == winners["1"]

    tables = {table.name: table for table in text_tables(chapter)}
    for name in ("arms", "trials"):
        assert list(tables[name].rows.arm[tables[name].rows.is_advised]) == [winner]
    assert winner in tables["tasks"].text
    figures = {d.spec.name: d.figure for d in drawings(chapter) if d.study == 0}
    assert all("confirmed" in figure.get_suptitle() for figure in figures.values())
    assert not any("later" in figure.get_suptitle() for figure in figures.values())
    for name in ("schedule", "tree", "front", "curves"):
        legend = figures[name].legends[0]
        handles = dict(
            zip((t.get_text() for t in legend.texts), legend.legend_handles, strict=True)
        )
        assert other not in handles
        assert same_color(handles[winner].get_color(), chapter.looks[winner].color), name
    assert figures["matrix"].axes[0].get_title().replace("\n", " ") == winner
    drawn = figures["schedule"].axes[0].patches[0].get_data().values
    assert list(drawn[1:]) == list(chapter.results.run(winners["1"]).lambda1[1:])
    points = {m.get_label(): m.get_xydata()[0].tolist() for m in figures["front"].axes[0].lines[1:]}
    for row in tables["arms"].rows.itertuples():
        assert points[row.arm] == pytest.approx([row.forgetting, row.learning_accuracy])


def test_the_front_holds_the_points_that_nothing_beats():
    points = pd.DataFrame(
        {"forgetting": [1, 1, 2, 3, 4], "learning_accuracy": [50, 60, 60, 70, 65]}
    )
    assert list(front.pareto_front(points).index) == [1, 3]


def test_without_a_search_the_front_is_on_test_and_names_each_method_in_its_legend(tmp_path):
    store = Store(tmp_path)
    for rank, method in enumerate(("olora", "seqlora", "ewc"), 1):
        store.add(method=method, rank=rank, splits=("validation", "test"))
    (chapter,) = chapters(analysis.load(tmp_path))
    [figure] = [drawing.figure for drawing in drawings(chapter) if drawing.spec.name == "front"]
    assert "test" in figure.axes[0].get_xlabel()
    assert [text.get_text() for text in figure.legends[0].texts] == ["O-LoRA", "SeqLoRA", "EWC"]


@pytest.mark.parametrize(
    "other", [{}, {"tasks": TASKS[::-1]}, {"splits": ("validation",)}], ids=str
)
def test_any_two_runs_can_be_compared(tmp_path, capsys, other):
    store = Store(tmp_path, detail=True)
    runs = [store.add(), store.add(lambda1=5.0, **other)]
    assert main([str(tmp_path), "--compare", *runs, "--position", "2", "--json"]) == 0
    record = json.loads(capsys.readouterr().out)
    for name in ("loss_changes", "hidden_drift"):
        assert {(row["run_id"], row["position"]) for row in record[name]} == {(r, 2) for r in runs}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--compare", "{run}", "nothing"], "has no run 'nothing'"),
        (["--compare", "{run}", "{run}", "--position", "9"], "position is 9"),
        (["--position", "2"], "--position has no effect without --compare"),
        (["--results", "elsewhere"], "Give only one"),
        (["--html", "{folder}"], "cannot be written"),
        (["--import", "{folder}"], "holds no <position>-<task>/all_results.json"),
    ],
)
def test_bad_flags_end_with_status_2(tmp_path, capsys, flags, message):
    run = Store(tmp_path).add(tasks=TASKS[:2])
    assert main([str(tmp_path), *(flag.format(run=run, folder=tmp_path) for flag in flags)]) == 2
    assert message in capsys.readouterr().err
