"""Commands as processes, on a head and its nodes, which are killed and added meanwhile."""

import signal
import subprocess
from random import Random

import pandas as pd
import pytest

from benchmarks import soak
from benchmarks.local_cluster import LocalCluster, Weather, bucket, until

pytestmark = pytest.mark.slow

TRAIN = "--preset", "demo", "--tasks", "CB,RTE", "--set", "train_rows=32"
LAUNCHER = """
max_workers: 2
head_node_type: head
available_node_types: {head: {resources: {CPU: 0}}, small: {resources: {CPU: 1}}}
"""


@pytest.fixture
def head():
    with LocalCluster() as cluster:
        yield cluster


def test_a_request_that_can_never_be_met_is_explained(head):
    command = head.command("train", *TRAIN)
    assert command.wait(120) == 2
    assert "needs 1 CPU, but the cluster can have at most 0" in head.output(command)


def test_train_waits_for_a_cluster_that_can_grow(head):
    (head.home / "ray_bootstrap_config.yaml").write_text(LAUNCHER)
    command = head.command("train", *TRAIN)
    until(lambda: "Waiting for workers: 0 of 1" in head.output(command), "the message", 120)
    head.add_node(cpus=1)
    assert command.wait(180) == 0, head.output(command)


@pytest.mark.parametrize(
    ("command", "flags", "reason"),
    [
        ("train", ["--workers", "3"], "can have at most 2"),
        ("tune", ["--space", "idle.yaml"], "a range must change what is trained"),
        ("ablate", ["plan.yaml"], "nowhere"),
        ("train", ["--results", "/proc/results"], "/proc/results cannot be written"),
    ],
)
def test_bad_input_is_refused_without_waiting_for_a_node(head, command, flags, reason):
    (head.home / "ray_bootstrap_config.yaml").write_text(LAUNCHER)
    (head.home / "idle.yaml").write_text("statistics_rows: {choice: [8, 16]}")
    (head.home / "plan.yaml").write_text("variants: {other: {target_modules: [nowhere]}}")
    # No node ever comes, so a command that asked one about bf16 would wait.
    refused = head.command(command, *flags, *TRAIN, "--set", "precision=auto")
    assert refused.wait(120) == 2
    assert reason in head.output(refused)
    assert "Waiting" not in head.output(refused)


def test_results_that_a_node_cannot_see_are_refused_before_training(head, tmp_path):
    hide = "unshare", "-rm", "sh", "-c", 'mount -t tmpfs none "$0" && exec "$@"', str(tmp_path)
    if subprocess.run(["env", *hide, "true"], check=False).returncode:
        pytest.skip("a node cannot be given a disk of its own here")
    head.add_node(cpus=1, within=hide)
    command = head.command("train", *TRAIN, "--results", str(tmp_path))
    assert command.wait(120) == 2
    assert f"cannot see {tmp_path}" in head.output(command)
    assert not any(tmp_path.iterdir())


def test_two_studies_share_a_store_and_stop_when_told(head, tmp_path):
    for _ in range(2):
        head.add_node(cpus=1)
    flags = "--preset", "demo", "--order", "5", "--groups", "1", "--workers", "1", "--seed"
    flags = "--results", str(tmp_path), *flags, *map(str, range(50))
    studies = [head.command("train", *flags, "--study", name) for name in ("one", "two")]

    def ended():
        runs = list(tmp_path.glob("tables/runs/*.parquet"))
        return set(pd.read_parquet(runs).study) if runs else set()

    until(lambda: ended() == {"one", "two"}, "a run of each study")
    assert head.requested() == 2
    studies[0].send_signal(signal.SIGINT)
    studies[1].send_signal(signal.SIGTERM)  # as `ray job stop` does
    assert [study.wait(60) for study in studies] == [130, 130]
    assert "Traceback" not in "".join(map(head.output, studies))
    assert head.requested() == 0
    assert head.held() == []
    stages = pd.read_parquet(tmp_path / "tables/stages")
    assert stages.stage_id.duplicated().any()
    assert stages.groupby("stage_id").checksum.nunique().max() == 1
    for table, keys in soak.KEYS.items():
        assert not pd.read_parquet(tmp_path / "tables" / table).duplicated(keys).any()


def test_a_search_waits_for_its_nodes_and_survives_what_the_soak_does(head):
    pytest.importorskip("moto.server")
    (head.home / "ray_bootstrap_config.yaml").write_text(LAUNCHER)
    flags = soak.search_flags("yelp,amazon,IMDB", 6, workers=2, groups=1)
    kills = list(zip(range(1, 13, 2), soak.VICTIMS, strict=True))
    with bucket(weather := Weather()) as location:
        unbroken = head.command("tune", *flags, "--results", location("unbroken"))
        until(lambda: "The cluster has 0 of the 2 CPUs" in head.output(unbroken), "the message")
        for _ in range(2):
            head.add_node(cpus=1)
        assert unbroken.wait(300) == 0, head.output(unbroken)
        done = soak.search(head, flags, location("broken"), kills, Random(0), 1, weather, outage=8)
        assert done == dict.fromkeys(soak.VICTIMS, 1)
        assert soak.differences(location("unbroken"), location("broken")) == []
    assert head.held() == []


def test_siblings_do_not_each_start_a_process(head, tmp_path):
    head.add_node(cpus=2)
    flags = "--preset", "demo", "--order", "5", "--trials", "4", "--confirm", "0", "--groups", "2"
    few = "--set", "train_rows=16", "--set", "validation_rows=8"
    command = head.command("tune", *flags, *few, "--results", str(tmp_path))
    assert command.wait(400) == 0, head.output(command)
    labels = pd.read_parquet(tmp_path / "tables/runs").label
    siblings = (labels == "candidate").sum()
    assert siblings >= 12
    actors = [name for name in head.actors_so_far() if name.endswith("Trainable")]
    assert 0 < len(actors) <= len(labels) - siblings
