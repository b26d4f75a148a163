"""What files of format 1 lack is filled in as they are read, and the files stay as they were."""

import json
import shutil
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from olora_ray import analysis, api
from olora_ray.store import migrations, tables
from olora_ray.store.files import FORMAT, Files
from olora_ray.store.stages import StageStore
from olora_ray.store.studies import read_study


@pytest.fixture
def first_release(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("1.zip"), tmp_path)
    return tmp_path


def test_every_earlier_format_has_its_steps():
    assert list(migrations._STEPS) == list(migrations._TABLE_STEPS) == list(range(1, FORMAT))


def test_runs_get_the_values_that_they_had_and_no_file_changes(first_release):
    before = {file: file.read_bytes() for file in first_release.rglob("*") if file.is_file()}
    results = analysis.load(first_release)
    run = results.runs.iloc[0]
    assert (list(run.projection), list(run.energy)) == (["none"] * 2, [0.9] * 2)
    assert (run.statistics_rows, run.method_version, run.plugins, run.caveat) == (48, 1, [], "")
    assert set(results.scores.metric) == {"exact"}
    assert (results.stages.lambda1_acts == (results.stages.position > 1)).all()
    assert {file: file.read_bytes() for file in before} == before


@pytest.mark.parametrize(
    ("column", "value", "label", "acts_at_once"),
    [
        ("constraint", ["olora"] * 2, "published", False),
        ("constraint", ["nlora"] * 2, "at the published λ values", True),
        ("update_norm", [1.0] * 2, "at the published λ values", False),
        ("prelude", "CB", "published", True),
    ],
)
def test_what_a_run_was_decides_its_label_and_where_lambda1_acted(
    first_release, column, value, label, acts_at_once
):
    file = next(
        file
        for file in sorted(first_release.glob("tables/runs/*"))
        if pq.read_table(file)["label"].to_pylist() == ["published"]
    )
    rows = pq.read_table(file)
    changed = rows.drop_columns([*{column} & set(rows.column_names)]).append_column(
        column, [[value]]
    )
    pq.write_table(changed.replace_schema_metadata({"olora_ray_format": "1"}), file)
    files = Files(first_release)
    assert tables.read_part(files, "runs", file.stem, ["label"])[0].to_pylist() == [
        {"label": label}
    ]
    acts = tables.read_part(files, "stages", file.stem)[0]["lambda1_acts"].to_pylist()
    assert acts == [acts_at_once, True]


def test_a_studys_inputs_come_from_its_command(tmp_path):
    command = "olora-ray tune --data='my tasks' --plugin a.py --preset small --plugin b.py --seed 3"
    (tmp_path / "studies/old").mkdir(parents=True)
    record = {"format": 1, "study": "old", "command": command, "winners": {}}
    (tmp_path / "studies/old/study.json").write_text(json.dumps(record))
    found = read_study(Files(tmp_path), "old")
    assert found["inputs"] == {"data": "my tasks", "preset": "small", "plugins": ["a.py", "b.py"]}
    assert found["all_rows"] is False


def test_a_run_from_before_a_setting_was_declared_pools_with_later_ones(first_release):
    files = Files(first_release)
    before = analysis.load(first_release).runs
    part = before.run_id[0]
    rows, notes = tables.read_part(files, "runs", part)
    without = rows.drop_columns(["max_grad_norm", "subspace_rank", "truncation"])
    tables.write_part(files, "runs", part, without, notes)
    after = analysis.load(first_release).runs
    assert after[["context", "recipe"]].equals(before[["context", "recipe"]])


@pytest.mark.parametrize("archive", ["1.zip", "1-5b48321.zip", "2.zip"])
def test_what_trained_an_old_stage_is_unknown_but_for_its_precision(tmp_path, archive):
    shutil.unpack_archive(Path(__file__).with_name(archive), tmp_path)
    results = analysis.load(tmp_path)
    assert set(results.stages.precision) == {"fp32"}
    # The first store has no such column.
    assert set(results.runs.device.dropna()) == (set() if archive == "1.zip" else {"cpu"})
    unknown = ["processor", "backend", "token_budget", "forward", "torch_version"]
    assert results.stages[unknown].isna().all(axis=None)
    assert results.runs.data_ids.isna().all()
    first = results.stages.query("position == 1").iloc[0]
    record = StageStore(Files(tmp_path)).record(first.stage_id, "")
    assert (record.checksum, record.trained_with) == (first.checksum, {})


def test_a_new_run_on_old_stages_does_not_claim_to_know_their_hardware(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("2.zip"), tmp_path)
    settings = {"rank": 2, "validation_rows": 12, "test_rows": 12}
    same = {"preset": "demo", "model": "demo-narrow", "tasks": "dbpedia,agnews"}
    results = api.train(**same, settings=settings, results=tmp_path, local=True).results
    assert results.stages.reused.all()
    assert results.runs[["device", "workers", "backend", "torch_version"]].isna().all(axis=None)
