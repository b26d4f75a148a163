import pytest

from olora_ray import clean
from olora_ray.domain.past import INITIAL
from olora_ray.store import tables
from olora_ray.store.files import Files
from olora_ray.store.stages import StageStore, weights_name
from olora_ray.store.studies import write_study
from tests.store.builders import ANSWERS, EVALUATION, job, save

RUNS = {
    "won": ("search", "trial", "ab"),
    "lost": ("search", "trial", "ac"),
    "published": ("search", "baseline", "d"),
    "confirmed": ("search", "confirmation", "e"),
    "variant": ("sweep", "ablation", "af"),
    "single": ("one", "train", "g"),
}


@pytest.fixture
def files(tmp_path):
    """Stages a to h, of which h belongs to no run."""
    files = Files(tmp_path)
    files.write_json("store.json", {})
    files.write(weights_name(INITIAL, "adapter"), b"the user's own")
    store = StageStore(files)
    for stage in "abcdefgh":
        record = save(store, stage, stage.encode() * 100_000)
        store.save_answers(stage, record.checksum, EVALUATION, ANSWERS, 1.0)
    for run, (study, role, stages) in RUNS.items():
        parts = {
            "runs": [{"run_id": run, "study": study, "role": role}],
            "stages": [{"run_id": run, "stage_id": stage} for stage in stages],
        }
        for table, rows in parts.items():
            tables.write_part(files, table, run, tables.from_rows(table, rows))
        winners = {"1": "won"} if study == "search" else {}
        write_study(files, study, {"ended_at": "then", "winners": winners})
    return files


def cleaned(files, *flags):
    """The exit status, and the stages that lost their weights. Nothing else may go."""
    before = files.sizes("").keys()
    status = clean.main(["--results", files.location, *flags])
    gone = sorted(before - files.sizes("").keys())
    assert all(name.endswith(".safetensors") for name in gone)
    return status, "".join(name.split("/")[-2] for name in gone)


def test_only_the_weights_of_losers_and_variants_go(files, capsys):
    assert cleaned(files) == (0, "cfh")
    assert "Freed 0.3 MB in 3 files" in capsys.readouterr().out
    assert cleaned(files) == (0, "")


def test_a_cleaned_stage_still_counts_as_done(files):
    cleaned(files)
    store = StageStore(files)
    assert store.result(job(store, "c")).answers[EVALUATION].accuracy == 50


@pytest.mark.parametrize(
    ("flags", "gone"),
    [
        (["--keep", "lost"], "fh"),
        (["--keep", "sweep", "--keep", "search"], "h"),
        (["--dry-run"], ""),
    ],
)
def test_flags_keep_more(files, flags, gone):
    assert cleaned(files, *flags) == (0, gone)


def test_a_misspelt_name_deletes_nothing(files, capsys):
    assert cleaned(files, "--keep", "swep") == (2, "")
    assert "Did you mean sweep?" in capsys.readouterr().err


@pytest.mark.parametrize("content", [b'{"format": 1, "ended_at": null}', b"damaged"])
def test_a_study_that_may_be_running_needs_force(files, capsys, content):
    for copy in ("study.json", "study.spare.json"):
        files.write(f"studies/sweep/{copy}", content)
    assert cleaned(files) == (2, "")
    assert "interrupted: sweep" in capsys.readouterr().err
    assert cleaned(files, "--force") == (0, "cfh")


def test_damaged_tables_never_cost_weights(files):
    files.write("tables/runs/lost.parquet", b"damaged")
    assert cleaned(files) == (0, "fh")
    files.write("tables/stages/won.parquet", b"damaged")
    assert cleaned(files, "--force") == (2, "")


def test_another_folder_is_left_alone(files):
    files.delete("store.json")
    assert cleaned(files) == (2, "")
