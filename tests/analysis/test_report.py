import base64
import csv
import io
import json
import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import pandas as pd
import pytest

from olora_ray import analysis
from olora_ray.analysis import formats, report
from olora_ray.analysis.report.chapter import chapters
from olora_ray.analysis.report.figures import accuracy, front, searches
from olora_ray.analyze import main
from olora_ray.store.files import FORMAT
from olora_ray.store.studies import write_study
from tests.analysis.stores import TASKS, Store

ODD = ("<script>", "=1+1", r"$\x{$|_")


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text, self.figures, self.links = set(), "", {}, []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        attributes = dict(attributes)
        self.links += [attributes[name] for name in ("src", "href") if name in attributes]
        if tag == "img":
            svg = base64.b64decode(attributes["src"].partition(",")[2])
            self.figures[attributes["alt"]] = ElementTree.fromstring(svg)

    def handle_data(self, data):
        self.text += data


def texts(svg):
    return {element.text for element in svg.iterfind(".//{*}text")}


@pytest.fixture(scope="module")
def odd(tmp_path_factory):
    """A search on generated data, whose tasks have names that programs like to run."""
    store = Store(tmp_path_factory.mktemp("odd"), noise=1, detail=True)
    store.search({",".join(ODD): ODD}, seeds=(1, 2), data_source="generated")
    return store.files.location


@pytest.fixture(scope="module")
def page(odd):
    return Page(report.render(analysis.load(odd)))


def test_a_search_gets_every_figure_with_the_mark_of_generated_data(page):
    assert [title.partition(", <")[0] for title in page.figures] == [
        "What each setting did",
        *("Accuracy matrix", "Each task after it was learned", "Learning against forgetting"),
        *("The schedule found", "Paired runs", "What raising a setting did"),
        *("Effects by position", "Effects by task", "The search tree", "Compute spent and saved"),
        *("Which task hurts which", "Overlap, update size and forgetting", "The three loss terms"),
        *("Per-example change in loss", "Hidden-state drift by layer"),
    ]
    assert all("generated data" in texts(svg) for svg in page.figures.values())
    assert "say nothing about real data" in page.text


def test_the_page_needs_nothing_else_and_names_stay_text(page):
    assert all(link.startswith(("data:", "#")) for link in page.links)
    assert "script" not in page.tags
    assert all(name in page.text for name in ODD)
    assert not any(svg.findall(".//{*}script") for svg in page.figures.values())
    assert texts(list(page.figures.values())[1]) >= set(ODD)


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
    assert saved == {f"matrix-1.{suffix}": start, f"compute.{suffix}": start}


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
    assert "No run has been scored on its whole order yet." in text
    assert run.get("error", "") in text


def test_a_trained_run_keeps_its_name_and_is_no_search(tmp_path):
    store = Store(tmp_path)
    winners = {"1": store.add(splits=("validation", "test"))}
    write_study(store.files, "study", {"winners": winners})
    (chapter,) = chapters(analysis.load(tmp_path))
    assert [arm.name for arm in chapter.featured_orders[0].arms] == ["published"]
    assert searches.schedule(chapter, chapter.featured_orders[0]) is None


def test_the_featured_run_is_chosen_on_validation_and_drawn_from_the_top(tmp_path):
    store = Store(tmp_path)
    trial = {"role": "trial", "label": "constant", "splits": ("validation",)}
    runs = [store.add(lambda1=value, **trial) for value in (5.0, 0.0)]
    (chapter,) = chapters(analysis.load(tmp_path))
    (order,) = chapter.featured_orders
    assert [(arm.name, arm.run_ids) for arm in order.arms] == [
        ("best so far", runs[:1]),
        ("constant λ1 = 0", runs[1:]),
    ]
    assert all(panel.yaxis_inverted() for panel in accuracy.matrix(chapter, order).axes[:2])


def ablation(store, study, base, *values):
    common = {"study": study, "role": "ablation"}
    twin = store.add(label="base", lambda1=base, **common)
    for value in values:
        store.add(label=f"lambda1={value}", lambda1=value, twin_id=twin, **common)


@pytest.mark.parametrize(("base", "furthest"), [(0.0, 50.0), (40.0, 0.05)])
def test_a_base_run_is_drawn_beside_the_variant_furthest_from_it(tmp_path, base, furthest):
    ablation(Store(tmp_path), "sweep", base, 0.05, 50.0, 5.0)
    (chapter,) = chapters(analysis.load(tmp_path))
    assert [arm.name for arm in chapter.featured_orders[0].arms] == ["base", f"λ1 = {furthest}"]


def test_a_base_run_is_named_with_its_study_where_there_are_several(tmp_path):
    store = Store(tmp_path)
    ablation(store, "weak", 0.0, 1.0)
    ablation(store, "strong", 5.0, 50.0)
    page = Page(report.render(analysis.load(tmp_path)))
    assert "Against the base run of “strong”, “λ1 = 50.0” changed" in page.text
    drawn = set().union(*map(texts, page.figures.values()))
    assert {"λ1 = 1.0 vs base (weak)", "λ1 = 50.0 vs base (strong)"} <= drawn


def test_the_front_holds_the_points_that_nothing_beats():
    points = pd.DataFrame(
        {"forgetting": [1, 1, 2, 3, 4], "learning_accuracy": [50, 60, 60, 70, 65]}
    )
    assert list(front.pareto_front(points).index) == [1, 3]


def test_without_a_search_the_front_is_on_test_and_names_each_method_in_its_legend(tmp_path):
    store = Store(tmp_path)
    for method in ("olora", "seqlora", "ewc"):
        store.add(method=method, splits=("validation", "test"))
    (chapter,) = chapters(analysis.load(tmp_path))
    figure = front.front(chapter, chapter.featured_orders[0])
    assert figure.axes[0].get_xlabel().startswith("forgetting (test")
    names = [text.get_text() for text in figure.legends[0].texts]
    assert names == ["Pareto front", "EWC", "O-LoRA", "SeqLoRA"]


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
