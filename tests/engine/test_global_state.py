"""A notebook that calls us keeps its own random numbers, progress bars and library settings."""

import csv
import logging
from importlib import import_module

import pandas as pd
import pytest
import torch
from transformers import AutoModelForSeq2SeqLM
from transformers.utils.logging import set_tqdm_hook

from olora_ray import testing
from olora_ray.backbone import demo_model
from olora_ray.backbone.global_state import restoring_gpu_flags
from olora_ray.backbone.loading import load, quiet_loading
from olora_ray.data.readers.files import read_table
from olora_ray.domain.stage import ModelSpec
from olora_ray.methods.seqlora import SeqLoRA
from olora_ray.testing import tiny
from tests.methods import cases


@pytest.mark.parametrize("case", ["olora-kfac", "ewc", "lfpt5", "hipporag"])
def test_training_leaves_the_random_generator_alone(case):
    before = torch.get_rng_state()
    cases.short_stream(tiny.engine, case, dropout=0.1)
    assert torch.equal(torch.get_rng_state(), before)


def test_the_contract_leaves_the_random_generator_alone():
    before = torch.get_rng_state()
    testing.check_method("seqlora", checks=["resumes_from_its_stored_states"])
    assert torch.equal(torch.get_rng_state(), before)


def test_the_contract_still_finds_a_method_that_draws_without_a_seed(monkeypatch):
    begin = SeqLoRA.begin

    def begin_with_noise(self, history, stage):
        begin(self, history, stage)
        for weight in self.weights.live().values():
            weight.data += 0.01 * torch.randn_like(weight)

    monkeypatch.setattr(SeqLoRA, "begin", begin_with_noise)
    with pytest.raises(AssertionError, match="Not equal"):
        testing.check_method("seqlora", checks=["resumes_from_its_stored_states"])


def test_loading_hides_its_own_progress_bar_and_no_later_one(tmp_path, capfd):
    demo_model.save("demo-narrow", tmp_path)
    before = torch.get_rng_state()
    load(ModelSpec(str(tmp_path), "", is_folder=True), tiny.CPU)
    assert torch.equal(torch.get_rng_state(), before)
    assert "Loading weights" not in capfd.readouterr().err
    AutoModelForSeq2SeqLM.from_pretrained(tmp_path)
    assert "Loading weights" in capfd.readouterr().err


def test_quiet_blocks_that_overlap_as_threads_do_leave_no_hook():
    first, second = quiet_loading(), quiet_loading()
    first.__enter__()
    second.__enter__()
    first.__exit__(None, None, None)
    second.__exit__(None, None, None)
    assert set_tqdm_hook(None) is None


def test_the_gpu_flags_are_restored():
    cuda = torch.backends.cuda

    def flags():
        return cuda.matmul.allow_tf32, cuda.matmul.fp32_precision, cuda.cudnn_sdp_enabled()

    before = flags()
    with restoring_gpu_flags():
        cuda.matmul.allow_tf32 = not before[0]
        cuda.enable_cudnn_sdp(not before[2])
    assert flags() == before


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_reading_a_file_leaves_the_settings_of_its_reader_alone(tmp_path, suffix, caplog):
    import_module("datasets")  # Its first import sets the level of its logger.
    caplog.set_level(logging.NOTSET, logger="datasets")
    limit, rows = csv.field_size_limit(), [{"text": "a" * 200_000, "label": "b"}]
    getattr(pd.DataFrame(rows), f"to_{suffix}")(tmp_path / f"rows.{suffix}", index=False)
    assert read_table(tmp_path / f"rows.{suffix}") == rows
    assert csv.field_size_limit() == limit
    assert logging.getLogger("datasets").level == logging.NOTSET
