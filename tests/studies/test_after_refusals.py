"""What cannot go on is refused before anything trains, and leaves the earlier run as it was."""

import json
import shutil

import pytest

from tests.studies.months import KFAC, penalty_of, refusal


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def refused(months):
    def refused(after, settings=None, **keywords):
        before = files_in(months.home)
        message = refusal(months.later, after, settings, **keywords)
        assert months.lab.jobs == 0
        assert files_in(months.home) == before
        return message

    return refused


@pytest.mark.parametrize("source", ["store", "export"])
def test_another_model_method_or_prompt_is_refused(months, refused, source):
    model = months.lab.write_model(months.home / "model")
    other = months.lab.write_model(months.home / "other/model", version=1)
    first = months.first(KFAC, model=model)
    after = months.export(first, statistics=True).folder if source == "export" else "best"
    assert "other weights" in refused(after, model=other)
    assert "other weights" in refused(after, model="demo")
    assert "target_modules" in refused(after, {"target_modules": ["q"]})
    assert "method" in refused(after, method="seqlora")
    assert "name_dataset" in refused(after, {"name_dataset": False})
    assert "prelude" in refused(after, {"prelude": "d"}, tasks="c")
    assert "has learned b already" in refused(after, tasks="b,c", data=months.lab.data)
    assert "--init-adapter" in refused(after, init_adapter=model)


def test_joint_training_cannot_go_on(months, refused):
    months.first({"method": "mtl", "trainable": "lora"})
    assert "at once" in refused("best")


def test_an_export_that_lacks_what_its_method_keeps_is_refused(months, refused):
    first = months.first({"method": "replay", "trainable": "lora"})
    assert first.run_ids[0] in refused(months.export(first).folder)


def test_what_is_no_run_and_no_export_is_refused(months, refused):
    first = months.first(KFAC)
    merged = months.export(first, merged=True).folder
    assert "--merged" in refused(merged)
    assert "olora_ray.json" in refused(months.new)
    assert "neither a folder" in refused(months.home / "missing")
    assert "0123abcd" in refused("0123abcd")


def test_a_constraint_without_statistics_is_refused_with_the_ways_to_get_them(months, refused):
    first = months.first(KFAC)
    export = months.export(first).folder
    months.delete_old_rows()
    message = refused(export, results=months.fresh)
    assert all(way in message for way in ("--statistics", "--data", "protect", "constraint=olora"))
    assert "--set statistics_rank=8" in refused("best", {"statistics_rank": 4})


def test_statistics_that_a_run_did_not_keep_are_measured_while_its_rows_are_there(months, refused):
    free = {"lambda1": 0, "lambda2": 0, "rank": 2}
    months.first(free)
    later = months.later("best", KFAC, tasks="c")
    assert penalty_of(later) > 0
    months.delete_old_rows()
    first = later.results.runs.after_run.item()
    assert "a, b" in refused(first, KFAC | {"statistics_rows": 4})


@pytest.mark.parametrize(
    "name", ["statistics.safetensors", "adapter_model.safetensors", "olora_ray.json"]
)
def test_a_damaged_foreign_or_missing_file_of_an_export_is_named(months, refused, name):
    ours, theirs = (months.export(months.first(KFAC, seed=n), statistics=True) for n in (1, 2))
    file = ours.folder / name
    whole = file.read_bytes()
    flipped = whole[:-9] + bytes([whole[-9] ^ 1]) + whole[-8:]
    for content in (whole[: len(whole) // 2], flipped, b"", (theirs.folder / name).read_bytes()):
        file.write_bytes(content)
        assert name in refused(ours.folder, results=months.fresh)
    file.unlink()
    assert name in refused(ours.folder, results=months.fresh)


def test_an_export_of_a_later_format_asks_for_an_upgrade(months, refused):
    file = months.export(months.first(KFAC)).folder / "olora_ray.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"format": 99}))
    assert "99" in refused(file.parent)


def test_a_record_that_an_editor_saved_anew_is_still_read(months):
    file = months.export(months.first(KFAC), statistics=True).folder / "olora_ray.json"
    text = json.dumps(json.loads(file.read_text()), indent=4, sort_keys=True)
    file.write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert list(months.later(file.parent).results.runs.status) == ["complete"]


def test_damaged_statistics_or_lost_weights_in_the_store_are_refused(months, refused):
    first = months.first(KFAC)
    months.delete_old_rows()
    folder = months.lab.results / "stages" / first.results.stages.stage_id.iloc[-1]
    note = json.loads(next(folder.glob("statistics-*.json")).read_text())
    (folder / f"{note['value']}.safetensors").write_bytes(b"cut short")
    assert "no statistics of b" in refused("best")
    shutil.rmtree(folder)
    assert "--after" in refused("best")
