"""`export --rank` writes a smaller stock adapter, from which a stream can go on for ever."""

import json

import pytest
from safetensors.torch import load_file

from tests.studies.months import KFAC, LIKE, refusal


def rank_in(folder):
    return json.loads((folder / "adapter_config.json").read_text())["r"]


def test_the_change_in_each_score_is_reported_where_there_are_rows(months):
    first = months.first(KFAC)
    later = months.later("best")
    months.delete_old_rows()
    done = months.export(later, rank=3)
    assert rank_in(done.folder) == 3
    assert (done.compression.whole_rank, done.compression.is_weighted) == (8, True)
    whole = {change.task: change.whole for change in done.compression.changes}
    last = later.results.matrices[later.run_ids[0], "test"][-1]
    assert whole == {"a": None, "b": None, "c": last[0], "d": last[1]}
    assert "not measured" in (done.folder / "README.md").read_text()
    assert not (done.folder / "statistics.safetensors").exists()
    assert months.export(first, rank=4).compression is None


def test_without_statistics_it_is_compressed_by_size(months):
    assert not months.export(months.first({"rank": 2}), rank=1).compression.is_weighted


def test_the_card_warns_of_statistics_only_where_there_are_some(months):
    first = months.first(KFAC)
    for asked in (True, False):
        card = (months.export(first, statistics=asked).folder / "README.md").read_text()
        assert ("derived from the training text" in card) == asked


def test_an_export_names_no_folder_of_the_machine_that_made_it(months):
    folder = months.export(months.first(KFAC), statistics=True).folder
    assert str(months.old) not in (folder / "olora_ray.json").read_text()


@pytest.mark.parametrize("flag", [{"rank": 1}, {"statistics": True}])
def test_the_flags_are_refused_for_what_is_no_lora(months, flag):
    assert "--merged" in refusal(months.export, months.first(KFAC), merged=True, **flag)
    prompt = months.first({"method": "lfpt5", "prompt_length": 2})
    assert "LoRA" in refusal(months.export, prompt, **flag)


@pytest.mark.slow
def test_what_travels_and_what_a_step_holds_stay_flat_over_100_tasks(months):
    lab, sizes, after = months.lab, [], None
    few = KFAC | {
        "train_rows": 4,
        "batch_size": 2,
        "validation_rows": 0,
        "test_rows": 2,
        "matrix": "diagonal",
    }
    for year in range(10):
        names, data = [f"t{year}x{n}" for n in range(10)], months.home / f"year{year}"
        for n, name in enumerate(names):
            lab.write_task(name, LIKE["abcd"[n % 4]], version=year + n, folder=data)
        given = {"tasks": names, "data": data, "results": months.home / f"store{year}"}
        study = months.later(after, few, model="demo-narrow", **given)
        after = months.export(study, statistics=True, rank=4).folder
        files = [load_file(file) for file in sorted(after.glob("*.safetensors"))]
        sizes.append([sum(tensor.numel() for tensor in own.values()) for own in files])
    assert len(study.results.runs.earlier_tasks.item()) == 90
    assert sizes[1:] == sizes[:-1]
