"""Stores that released versions wrote. Never write an archive anew: add one for a new format.

`N.zip` holds the results of `SEARCH` in format N, on generated data. `1-5b48321.zip` holds a study
of every kind, by the last release of format 1. tests/studies/test_winners.py opens another store.
"""

import json
import re
import shlex
import shutil
from pathlib import Path

import duckdb
import pandas as pd
import pytest

from olora_ray import analysis, api
from olora_ray.__main__ import main
from olora_ray.store.files import FORMAT
from olora_ray.store.tables import SCHEMAS
from tests.formats.inputs import write_inputs

HERE, DOCS = Path(__file__).parent, Path(__file__).parents[2] / "docs"
SEARCH = (
    "tune --preset demo --model demo-narrow --tasks dbpedia,agnews --trials 4 --confirm 2 "
    "--set rank=2 --set drift=true --set validation_rows=12 --set test_rows=12 --study example"
)


@pytest.fixture(params=range(1, FORMAT + 1))
def written(request, tmp_path, monkeypatch):
    """Unpacks a store as `results`, and returns what its own version read from it."""
    shutil.unpack_archive(HERE / f"{request.param}.zip", tmp_path / "results")
    monkeypatch.chdir(tmp_path)
    return json.loads((HERE / f"{request.param}.json").read_text())


def test_every_row_and_metric_is_still_there(written):
    assert {
        name: len(pd.read_parquet(f"results/tables/{name}")) for name in written["rows"]
    } == written["rows"]
    results = analysis.load("results")
    metrics = analysis.run_metrics(results).dropna(subset="average_accuracy")
    assert results.damaged == []
    assert dict(zip(metrics.run_id, metrics.average_accuracy, strict=True)) == pytest.approx(
        written["average_accuracy"]
    )


def test_its_command_searches_on_over_the_stored_stages_and_loses_no_run(written, capsys):
    before = analysis.load("results")
    assert main([*SEARCH.split(), "--results", "results", "--local"]) == 0
    found = re.search(r"Found in the store: (\d+)", capsys.readouterr().out)
    assert int(found[1]) > written["stages"] / 2
    after = analysis.load("results")
    assert set(before.runs.run_id) <= set(after.runs.run_id)
    scores = after.metrics.query("split == 'validation'").set_index("run_id").average_accuracy
    (winner,) = after.runs.run_id[after.runs.won]
    assert scores[winner] >= scores[written["winner"]]
    assert main([*SEARCH.split(), "--results", "results", "--dry-run"]) == 0
    assert "Stages to train: 0." in capsys.readouterr().out


def test_its_winner_is_reported_and_exported(written):
    assert main(["analyze", "results", "--html", "report.html"]) == 0
    assert main(["export", "best", "--results", "results", "--to", "adapter"]) == 0
    assert written["winner"] in Path("report.html").read_text()
    assert written["winner"] in Path("adapter/README.md").read_text()


EVERY_KIND = json.loads((HERE / "1-5b48321.json").read_text())


@pytest.fixture
def every_kind(tmp_path, monkeypatch):
    shutil.unpack_archive(HERE / "1-5b48321.zip", tmp_path / "results")
    write_inputs(tmp_path)
    monkeypatch.chdir(tmp_path)


def test_studies_of_every_kind_keep_their_rows_and_metrics(every_kind):
    rows = {name: len(pd.read_parquet(f"results/tables/{name}")) for name in EVERY_KIND["rows"]}
    assert rows == EVERY_KIND["rows"]
    metrics = analysis.run_metrics(analysis.load("results")).dropna(subset="average_accuracy")
    metrics = metrics[metrics.split == "validation"]
    assert dict(zip(metrics.run_id, metrics.average_accuracy, strict=True)) == pytest.approx(
        EVERY_KIND["average_accuracy"]
    )


@pytest.mark.parametrize("command", EVERY_KIND["commands"], ids=lambda c: c.split(" --preset")[0])
def test_a_study_of_any_kind_resumes_with_nothing_to_train(every_kind, command, capsys):
    def winners():
        records = Path("results/studies").glob("*/study.json")
        return {path: json.loads(path.read_text())["winners"] for path in records}

    before, runs = winners(), set(Path("results/tables/runs").iterdir())
    if "--space constraints" in command:  # `stagewise` now asks other questions of its stages.
        assert main([*shlex.split(command), "--local"]) == 0
        assert winners() == before
        assert runs <= (runs := set(Path("results/tables/runs").iterdir()))
        capsys.readouterr()
    assert main(shlex.split(command)) == 0
    assert "Stages trained or scored: 0." in capsys.readouterr().out
    assert (winners(), set(Path("results/tables/runs").iterdir())) == (before, runs)


def recipes(language):
    text = "".join(
        (DOCS / page).read_text() for page in ("reference/tables.md", "guides/analysis.md")
    )
    return re.findall(rf"(?s)```{language}\n(.*?)```", text)


@pytest.mark.parametrize("query", recipes("sql"), ids=lambda query: query.splitlines()[0])
def test_a_documented_query_finds_rows(written, query):
    assert duckdb.connect().sql(query).fetchall()


@pytest.mark.parametrize("code", recipes("python"), ids=lambda code: code.splitlines()[-1])
def test_a_documented_recipe_finds_rows(written, code):
    *steps, last = code.splitlines()
    exec("\n".join(steps), names := {})
    assert not eval(last, names).dropna(how="all").empty


def test_the_recipes_give_every_column_whatever_else_lies_in_the_folder(tmp_path, monkeypatch):
    write_inputs(tmp_path)
    monkeypatch.chdir(tmp_path)
    few = {"train_rows": 4, "validation_rows": 2, "test_rows": 2}
    for settings in ({}, {"constraint": "mine", "power": 3}, {"rank": 2}):
        given = {"plugins": "mine.py", "settings": few | settings, "results": "results"}
        api.train(tasks="CB,RTE", preset="demo", local=True, **given)
    for file in list(Path("results/tables").glob("*/*.parquet")):
        file.with_name(f"._{file.name}").write_bytes(b"\0\5\26\7 Mac OS X")
    for query in recipes("sql"):
        duckdb.connect().sql(query).fetchall()
    by_library = [duckdb.connect().sql(recipes("sql")[0]).df()]
    for code in (recipes("python")[0], *recipes("py")):
        *steps, last = code.splitlines()
        exec("\n".join(steps), names := {})
        by_library.append(eval(last, names))
    assert len(by_library) == 3
    for runs in by_library:
        assert len(runs) == 3 and "power" in runs.columns


def test_every_column_is_documented():
    pages = "tables.md", "settings.md"
    text = "".join((DOCS / "reference" / page).read_text() for page in pages)
    columns = {name for schema in SCHEMAS.values() for name in schema.names}
    assert {name for name in columns if f"`{name}`" not in text} == set()


@pytest.mark.parametrize("after", ["best", "export"])
def test_a_stream_that_format_4_left_goes_on_with_none_of_its_rows(after, tmp_path, monkeypatch):
    """`4-after.zip` has a run that went on from another, with a protected task, and its export."""
    shutil.unpack_archive(HERE / "4-after.zip", tmp_path)
    monkeypatch.chdir(tmp_path)
    table = analysis.earlier_tasks(analysis.load("results"))
    assert set(table.eval_task) == {"reviews"} and (table.forecast_change < 0).all()
    study = api.train(after=after, tasks="CB", results="results", local=True)
    (run,) = study.results.runs.itertuples()
    assert (run.status, list(run.earlier_tasks)) == ("complete", ["reviews", "news"])
    assert study.results.details("steps", study.results.stages).orthogonality.max() > 0
    api.export("best", results="results", to="again", statistics=True, rank=2)
