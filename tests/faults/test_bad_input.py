"""Every bad input ends in status 2 and one message, before Ray starts or anything is written."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import ray

from olora_ray.__main__ import main
from olora_ray.execution.ray.backend import RayBackend
from tests.data.folders import folder_of

ROWS = "text,label\n" + "".join(f"row {i},{'ab'[i % 2]}\n" for i in range(10))
FILES = {
    "a-file": "",
    "empty/notes.txt": "",
    "tasks/good/train.csv": ROWS,
    "tasks/signs/train.csv": "text,label\nup,Yes\ndown,yes.\n",
    "tasks/single/train.csv": "text,label\nsame,a\nsame,b\n",
    "tasks/badtest/train.csv": ROWS,
    "tasks/badtest/test.csv": "text,label\nnew,c\n",
    "tasks/typo.yaml": "lable: x",
    "pickled/pytorch_model.bin": "",
    "pickled/config.json": '{"model_type": "t5"}',
    "broken/model.safetensors": "not weights",
    "broken/config.json": "{",
    "later/store.json": {"format": 99},
    "run/working_dir_files/job/a-file": "",
}
LAUGHS = "a: &a [1, 1]\n" + "".join(
    f"{name}: &{name} [{', '.join([f'*{last}'] * 9)}]\n"
    for last, name in zip("abcdefghi", "bcdefghij", strict=True)
)

TRAIN, TUNE = "train --tasks CB,RTE", "tune --tasks CB,RTE"
COMMANDS = [
    ("tnue", "Did you mean tune?"),
    ("tune", "--order"),
    ("tune --order 7", "from 1 to 6"),
    ("tune --order five", "whole number"),
    ("tune --order 1 --tasks CB", "not allowed with"),
    ("tune --oder 1", "Did you mean --order?"),
    ("tune --tasks imbd", "Did you mean IMDB?"),
    ("tune --tasks CB,cb", "2 times"),
    ("tune --tasks ,", "0 tasks"),
    ("tune --tasks dbpedia:split3", "3 equal groups"),
    ("tune --tasks CB:permuted5000", "1 to 1,000"),
    (f"{TUNE} --strategy curriculum", "--method voyager"),
    ("tune --order 1 4 --method voyager", "one pool of tasks"),
    (f"{TRAIN} --method remembering --set drift=true", "no one model"),
    (f"{TRAIN} --method hipporag --set encoder=pickled", "encoder: pickled holds no .safetensors"),
    ("tune --tasks CB RTE", "belongs to no flag"),
    pytest.param("tune --tasks " + "CB," * 1001, "1 to 1,000", id="1001 tasks"),
    (f"{TUNE} --preset smal", "Did you mean small?"),
    (f"{TUNE} --strategy jiont", "Did you mean joint?"),
    (f"{TUNE} --strategy stagewise --objective pareto", "--strategy joint"),
    (f"{TUNE} --trials 0", "from 1"),
    (f"{TUNE} --trials 1e9", "whole number"),
    (f"{TUNE} --confirm -1", "from 0"),
    (f"{TUNE} --space defualt", "Did you mean default?"),
    (f"{TUNE} --space empty", "neither a file"),
    (f"{TUNE} --max-hours nan", "above 0"),
    (f"{TUNE} --set lambda1=1 --set lambda2=0 --set rank=2", "nothing to search"),
    (f"{TRAIN} --seed -1", "whole number"),
    (f"{TRAIN} --method olroa", "Did you mean olora?"),
    (f"{TRAIN} --set method=seqtf", "Did you mean seqft?"),
    (f"{TRAIN} --method seqft --set lambda1=1", "lambda1 has no effect on seqft"),
    (f"{TRAIN} --method ewc --set rank=4", "no effect on ewc with trainable=full"),
    (f"{TRAIN} --set temperature=1", "It belongs to: lwf."),
    (f"{TRAIN} --method seqlora --set rank=[2,4]", "the same for all tasks"),
    (f"{TRAIN} --method mtl --set epochs=[1,2]", "the same for all tasks"),
    (f"{TRAIN} --method lwf --set precision=bf16", "Use fp32"),
    (f"{TRAIN} --method l2p --set top_k=11", "pool_size is only 10"),
    (f"{TRAIN} --method l2p --init-adapter empty", "prelude=TASK"),
    (f"{TRAIN} --method pertaskft --set prelude=MNLI", "would be lost"),
    (f"{TRAIN} --set prelude=cb", "also in order"),
    (f"{TRAIN} --set watch=cb", "is trained on"),
    (f"{TRAIN} --set watch=mlmu", "Did you mean mmlu?"),
    (f"{TRAIN} --set watch=alpaca", "no options"),
    (f"{TRAIN} --set prelude=mmlu", "no train rows"),
    (f"{TRAIN} --set watch=mmlu --general empty", "0 files"),
    (f"{TRAIN} --general a-file", "not a folder"),
    (f"{TUNE} --method seqft --space default", "no effect on seqft"),
    (f"{TUNE} --method mtl --objective pareto", "cannot forget"),
    ("ablate rank --method progprompt", "rank has no effect on progprompt"),
    (f"{TRAIN} --study ../up", "names a folder"),
    (f"{TRAIN} --workers 0", "from 1"),
    (f"{TRAIN} --workers 5000", "at most"),
    (f"{TRAIN} --workers 2 --set backend=torch", "one worker"),
    (f"{TRAIN} --set lambda1", "KEY=VALUE"),
    (f"{TRAIN} --set lamda1=1", "Did you mean lambda1?"),
    (f"{TRAIN} --set lambda1=-1", "lambda1 cannot be -1"),
    (f"{TRAIN} --set lambda1=.nan", "lambda1 cannot be"),
    (f"{TRAIN} --set lambda1=0,5", "lambda1 cannot be '0,5'"),
    (f"{TRAIN} --set lambda1=true", "lambda1 cannot be True"),
    (f"{TRAIN} --set lambda1=[1,2,3]", "3 values"),
    (f"{TRAIN} --set lambda1=[1,2", "not valid YAML"),
    (f"{TRAIN} --set lambda1=[]", "lambda1 cannot be"),
    (f"{TRAIN} --set rank=2.5", "rank cannot be 2.5"),
    (f"{TRAIN} --set rank=5000", "4096"),
    (f"{TRAIN} --set dropout=1", "less than 1"),
    (f"{TRAIN} --set precision=fp16", "bf16"),
    (f"{TRAIN} --set penalty=sqaured", "Did you mean squared?"),
    (f"{TRAIN} --set zero_stage=0 --set offload=true", "zero_stage"),
    (f"{TRAIN} --set max_source_tokens=5", "at least"),
    (f"{TRAIN} --set max_target_tokens=1", "no answer could be right"),
    (f"{TRAIN} --set target_modules=[query]", "no linear layer"),
    (f"{TRAIN} --schedule papr", "Did you mean paper?"),
    (f"{TRAIN} --schedule ftp://nowhere/a.yaml", "ftp://nowhere"),
    (f"{TRAIN} --model ./no/such/folder", "--model"),
    (f"{TRAIN} --model pickled", "safetensors"),
    (f"{TRAIN} --model broken", "--model"),
    (f"{TRAIN} --init-adapter empty", "empty"),
    (f"{TRAIN} --results a-file/below", "is a file"),
    (f"{TRAIN} --results ftp://nowhere/x", "cannot be opened"),
    (f"{TRAIN} --results s3:/bucket/x", "s3://"),
    (f"{TRAIN} --results {'x' * 300}", "too long"),
    (f"{TRAIN} --results later", "Upgrade"),
    (f"{TRAIN} --results run/working_dir_files/job/out", "temporary folder"),
    (f"{TRAIN} --data a-file", "not a folder"),
    (f"{TRAIN} --data empty", "holds no task"),
    ("train --data tasks --order 1", "no task 'dbpedia'"),
    ("train --data tasks --tasks signs", "cannot be told apart"),
    ("train --data tasks --tasks single", "too few different passages"),
    ("train --data tasks --tasks typo", "Did you mean label?"),
    ("train --data tasks --tasks badtest", "label 'c' is not among"),
    ("tune --data tasks --tasks good --confirm 2", "no test rows"),
    ("doctor --workers 5000", "at most"),
    ("doctor --tasks imbd", "Did you mean IMDB?"),
    ("fetch --model pickled", "safetensors"),
    ("ablate", "required"),
    ("ablate lamda1", "Did you mean lambda1?"),
    ("analyze nowhere", "not a folder"),
    ("analyze --position 2", "--compare"),
    ("export best --to out", "results"),
    ("predict best a-file", "results"),
    ("clean --results empty", "holds no results"),
    ("clean --results later", "Upgrade"),
]
SPACE, SCHEDULE, PLAN = f"{TUNE} --space", f"{TRAIN} --schedule", "ablate --tasks CB,RTE"
YAML_FILES = [
    (SPACE, "", "key: value"),
    (SPACE, "lamda1: {log: [1, 2]}", "Did you mean lambda1?"),
    (SPACE, "lambda1: {lgo: [1, 2]}", "Did you mean log?"),
    (SPACE, "lambda1: {log: [0, 2]}", "above 0"),
    (SPACE, "lambda1: {log: [2, 1]}", "low to high"),
    (SPACE, "lambda1: {linear: [0,5, 1,5]}", "linear cannot be"),
    (SPACE, "lambda1: {choice: [1, 2]}\nlambda1: 3", "duplicate key"),
    (SPACE, "lambda1: {log: [1, 2]}\noverrides: {9: {rank: 2}}", "positions 1 to 2"),
    (SPACE, "rank: {choice: [0, 2]}", "rank cannot be 0"),
    (SPACE, "test_rows: {choice: [5, 9]}", "the same for all"),
    (SCHEDULE, "lambda1: [1, 2, 3]", "3 values"),
    (SCHEDULE, "lambda1: 0,5", "cannot be '0,5'"),
    (SCHEDULE, "lambda1:\n\t- 1", "line 2"),
    (SCHEDULE, "lambda1: !!python/object/apply:os.getcwd []", "not valid YAML"),
    (SCHEDULE, "tasks: [CB]\nlambda1: 1", "no value for RTE"),
    (SCHEDULE, "tasks: [CB, RTE, cb]\nlambda1: [1, 2, 3]", "times"),
    pytest.param(SCHEDULE, "lambda1: " + "[" * 10_000, "not valid YAML", id="deep"),
    pytest.param(SCHEDULE, "#" * 1_000_001, "bytes", id="large"),
    pytest.param(SCHEDULE, LAUGHS.replace("j:", "lambda1:"), "error", id="laughs"),
    (PLAN, "vray: {rank: [2]}", "Did you mean vary?"),
    (PLAN, "vary: {rnak: [2]}", "Did you mean rank?"),
    (PLAN, "seeds: [1]", "0 variants"),
    (PLAN, "vary: {rank: [2]}\nposition: 3", "2 tasks"),
    (PLAN, "vary: {lambda1: [[1, 2, 3]]}", "3 values"),
]


@pytest.fixture
def refused(tmp_path, monkeypatch, capsys):
    """Runs a command among `FILES`, checks how it ends, and returns its message."""
    monkeypatch.chdir(folder_of(tmp_path, FILES))
    monkeypatch.setenv("OLORA_RAY_RESULTS", "results")
    monkeypatch.setenv("OLORA_RAY_PRESET", "demo")
    for owner, name in (ray, "init"), (RayBackend, "pool"):
        monkeypatch.setattr(owner, name, lambda *_, **__: pytest.fail("Ray was started"))

    def run(command):
        before = set(tmp_path.rglob("*"))
        assert main(shlex.split(command)) == 2
        assert set(tmp_path.rglob("*")) == before
        message = capsys.readouterr().err
        assert message.startswith("error: ")
        assert len(message) < 1000
        return message

    return run


@pytest.mark.parametrize(("command", "cause"), COMMANDS)
def test_a_bad_command(refused, command, cause):
    assert cause in refused(command)


@pytest.mark.parametrize(("command", "content", "cause"), YAML_FILES)
def test_a_bad_yaml_file(refused, command, content, cause):
    Path("mine.yaml").write_text(content)
    message = refused(f"{command} mine.yaml")
    assert cause in message
    assert "mine.yaml" in message


@pytest.mark.parametrize("command", [f"{TRAIN} --results", f"{TRAIN} --schedule", "analyze"])
def test_a_password_in_a_location_is_refused_and_not_repeated(refused, command):
    message = refused(f"{command} s3://key:hunter/2@bucket/folder/a.yaml")
    assert "AWS_SECRET_ACCESS_KEY" in message
    assert "hunter" not in message


@pytest.mark.parametrize(("name", "value"), [("PRESET", "huge"), ("DATA", "a-file")])
def test_a_bad_environment_variable(refused, monkeypatch, name, value):
    monkeypatch.setenv(f"OLORA_RAY_{name}", value)
    assert f"OLORA_RAY_{name}" in refused(TRAIN)


def test_the_process_exits_with_2_and_no_traceback():
    command = [sys.executable, "-m", "olora_ray.tune", "--order", "5", "--set", "rank=0"]
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
    ended = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert ended.returncode == 2
    assert ended.stderr.startswith("error: --set: rank cannot be 0")
    assert "Traceback" not in ended.stderr
