"""The manual's tables say what the tables in `findings/` hold."""

import re

import pyarrow.parquet as pq
import pytest

from olora_ray import analysis
from olora_ray.analyze import main as analyze
from olora_ray.runs.presets import PRESETS
from tests.findings.pages import ROOT, table_rows

METHODS_PAGE = (ROOT / "docs/results/methods.md").read_text()
METHODS_PROSE = " ".join(METHODS_PAGE.split())
FOLDERS = sorted(path.parent for path in ROOT.glob("findings/*/tables"))


def figures_by_label(results):
    added = analysis.additions(results).set_index("schedule")
    figures = {}
    for run in results.metrics.query("split == 'test'").itertuples():
        cells = dict(zip(run.tasks, results.matrices[run.run_id, "test"][-1], strict=True))
        cells["average"] = run.average_accuracy
        cells |= {"learning": run.learning_accuracy, "forgetting": run.forgetting}
        texts = {name: f"{value:z.1f}".replace("nan", "") for name, value in cells.items()}
        if run.label in added.index:
            texts["parameters added"] = f"{added.added_parameters[run.label]:,.0f}"
            texts["rows stored"] = f"{added.stored_rows[run.label]:,.0f}"
        figures["O-LoRA" if run.label == "base" else run.label] = texts
    return figures


@pytest.mark.parametrize("study", ["baselines", "modular", "other-methods"])
def test_every_run_of_a_method_has_its_row(study):
    expected = figures_by_label(analysis.load(ROOT / "findings/methods", study))
    rows = [row for row in table_rows(METHODS_PAGE) if "dbpedia" in row]
    by_label = {row["method"].removeprefix("↳ ").rpartition(": ")[2]: row for row in rows}
    if study == "other-methods":  # The table has the base of the other two.
        assert f"averaged {expected.pop('O-LoRA')['average']}." in METHODS_PROSE
    assert len(expected) > 2
    for label, figures in expected.items():
        printed = {name: cell.replace("−", "-") for name, cell in by_label[label].items()}
        assert {name: printed[name] for name in figures} == figures, label


def test_the_untrained_model_has_its_row():
    results = analysis.load(ROOT / "findings/learning", "untrained")
    (run,) = results.runs.itertuples()
    (row,) = [row for row in table_rows(METHODS_PAGE) if row.get("method") == "*untrained*"]
    assert [float(row[task]) for task in run.tasks] == list(results.matrices[run.run_id, "test"][0])


@pytest.mark.parametrize("method", ["l2p", "lfpt5", "progprompt", "mov"])
def test_the_small_presets_rate_is_within_a_point_of_the_best_that_was_tried(method):
    runs = analysis.load(ROOT / "findings/learning", f"rate-{method}").metrics
    found = dict(sorted(zip(runs.learning_rate.str[0], runs.average_accuracy, strict=True)))
    assert ", ".join(f"{rate:g}: {value:.0f}" for rate, value in found.items()) in METHODS_PROSE
    assert (
        round(max(found.values()) - found[PRESETS["small"].by_method[method]["learning_rate"]]) <= 1
    )


@pytest.mark.parametrize(
    ("folder", "study", "words"),
    [
        ("methods", "other-methods", "wrote {:.0f} well-formed rows of {:.0f}"),
        ("learning", "writing", "replayed {:.0f} of {:.0f}"),
    ],
)
def test_what_is_said_of_the_rows_that_lfpt5_wrote(folder, study, words):
    stages = analysis.load(ROOT / "findings" / folder, study).stages
    replayed, malformed = stages[["replayed_rows", "malformed_rows"]].sum()
    assert words.format(replayed, replayed + malformed) in METHODS_PROSE


def test_what_is_said_of_demonstrations():
    results = analysis.load(ROOT / "findings/learning", "demonstrations")
    matrix = results.matrices[results.runs.run_id.item(), "test"]
    assert "scores {:.0f} alone, and {:.0f} with".format(*matrix[:, 0]) in METHODS_PROSE
    by_graph = analysis.load(ROOT / "findings/learning", "demonstrations-graph").metrics
    (score,) = by_graph.query("split == 'test'").average_accuracy
    assert f"it scores {score:.0f}." in METHODS_PROSE


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_analyze_reads_the_published_tables(folder, capsys):
    assert analyze([str(folder)]) == 0
    printed = capsys.readouterr()
    assert printed.out.startswith(f"{analysis.load(folder).runs.model.iloc[-1]} on ")
    assert "damaged" not in printed.out + printed.err


def test_the_published_tables_are_small_and_hold_no_path_or_prose():
    files = list(ROOT.glob("findings/*/tables/*/*.parquet"))
    assert 0 < sum(file.stat().st_size for file in files) < 3_000_000
    for file in files:
        cells = [cell for row in pq.read_table(file).to_pylist() for cell in row.values()]
        texts = {cell for cell in cells if isinstance(cell, str)}
        assert not [text for text in texts if re.search(r"(^|\W)/\w", text) or len(text) > 100]
