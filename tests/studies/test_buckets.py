"""Studies on a local S3 server that is slow or fails."""

import time

import pytest

from benchmarks.local_cluster import Weather, bucket
from olora_ray.store import retrying
from olora_ray.store.files import Files
from olora_ray.studies.lookup import find_run

pytestmark = pytest.mark.slow

pytest.importorskip("moto.server")


@pytest.fixture(scope="module")
def server():
    with bucket(weather := Weather()) as location:
        yield location, weather


@pytest.fixture
def s3(server, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    yield server[0](tmp_path.name), server[1]
    server[1].fails_until = 0


def reads_in(weather, call):
    """How many requests `call` makes for a stage's or a table's file."""
    weather.requests.clear()
    call()
    return sum("/stages/" in line or "/tables/" in line for line in weather.requests)


def test_a_resume_reads_no_small_file_but_one_that_has_changed(lab, s3):
    location, weather = s3
    files = Files(location)

    def train():
        return lab("train", tasks="CB,RTE", seed=[1, 2], results=location)

    first = train()
    assert (reads_in(weather, train), lab.jobs) == (0, 0)
    # Each folder is listed once, and then the four tables from which the best run is chosen.
    assert weather.requests.count("GET /results") == 6 + 4

    record, *_ = (name for name in files.sizes("stages") if name.endswith("record.json"))
    weights, *_ = (name for name in reversed(files.sizes("stages")) if name.endswith("tensors"))
    for name in (record, weights):
        files.write(name, files.read(name)[:50])
        assert train().summary == first.summary
        assert lab.jobs > 0
        assert all(find_run(location, run).weights() for run in first.run_ids)

    files.write(f"studies/{first.name}/bundle.zip", b"PK damaged")
    assert reads_in(weather, train) > 0
    assert (reads_in(weather, train), lab.jobs) == (0, 0)


def test_errors_are_outlasted_aloud_but_not_for_ever(s3, caplog, monkeypatch):
    location, weather = s3
    files = Files(location)
    weather.fails_until = time.monotonic() + 100
    with monkeypatch.context() as patch:  # It recovers once the S3 client itself has given up.
        patch.setattr(
            retrying.random, "uniform", lambda *_: setattr(weather, "fails_until", 0) or 0
        )
        files.write("file", b"content")
    assert files.read("file") == b"content"
    assert "Waiting for the store" in caplog.text

    monkeypatch.setattr(retrying, "PATIENCE_SECONDS", 0)
    weather.fails_until = time.monotonic() + 100
    with pytest.raises(OSError, match="the store has failed for"):
        files.read("file")


@pytest.mark.parametrize(
    ("text", "known"), [("AWS Error ACCESS_DENIED", True), ("AWS Error NETWORK_CONNECTION", False)]
)
def test_what_will_not_pass_is_not_waited_for(text, known):
    calls = []

    def request():
        calls.append(1)
        raise OSError(text)

    with pytest.raises(OSError, match=text):
        retrying.Retrying(known=known)(request)
    assert len(calls) == 1
