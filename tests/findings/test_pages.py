"""The manual's tables say what the tables in `findings/` hold."""

import re

import pyarrow.parquet as pq
import pytest

from olora_ray import analysis
from olora_ray.analyze import main as analyze
from tests.findings.pages import ROOT, table_rows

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


@pytest.mark.parametrize("study", ["baselines", "modular"])
def test_every_run_of_a_method_has_its_row(study):
    expected = figures_by_label(analysis.load(ROOT / "findings/methods", study))
    text = (ROOT / "docs/methods.md").read_text().partition("### All baselines")[0]
    rows = [row for row in table_rows(text) if "dbpedia" in row]
    by_label = {row["method"].removeprefix("↳ ").rpartition(": ")[2]: row for row in rows}
    assert len(expected) > 2
    for label, figures in expected.items():
        printed = {name: cell.replace("−", "-") for name, cell in by_label[label].items()}
        assert {name: printed[name] for name in figures} == figures, label


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_analyze_reads_the_published_tables(folder, capsys):
    assert analyze([str(folder)]) == 0
    printed = capsys.readouterr()
    assert printed.out.startswith("google-t5/t5-small on ")
    assert "damaged" not in printed.out + printed.err


def test_the_published_tables_are_small_and_hold_no_path_or_prose():
    files = list(ROOT.glob("findings/*/tables/*/*.parquet"))
    assert 0 < sum(file.stat().st_size for file in files) < 2_000_000
    for file in files:
        cells = [cell for row in pq.read_table(file).to_pylist() for cell in row.values()]
        texts = {cell for cell in cells if isinstance(cell, str)}
        assert not [text for text in texts if re.search(r"(^|\W)/\w", text) or len(text) > 100]
