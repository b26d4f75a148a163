import csv
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from olora_ray.data.benchmarks.download import Download, blob_id, published_checksums
from olora_ray.data.benchmarks.olora import BENCHMARK, ORDERS
from olora_ray.data.orders import Order
from olora_ray.data.sources import Downloaded, Generated, open_source
from olora_ray.data.splits import carve, leaked
from olora_ray.data.tasks import Row
from olora_ray.utils.errors import InputError, StudyError
from tests.data.folders import authors_task, folder_of

SHARED = Path(__file__).parents[3] / "shared"
needs_benchmark = pytest.mark.skipif(not SHARED.is_dir(), reason="no copy of the benchmark")


def test_orders_are_made_of_the_benchmarks_tasks():
    assert len(BENCHMARK) == 15
    for number, tasks in ORDERS.items():
        assert sorted(tasks) == sorted(ORDERS[1] if number <= 3 else BENCHMARK)
        assert Order.of(tasks).name == str(number)
    assert Order.of(["CB", "RTE"]).name == "CB,RTE"


def test_generated_tasks_say_so_and_leak_nothing():
    source = Generated()
    assert source.name == "generated"
    for name in source.task_names():
        train, test = source.rows(name, "train"), source.rows(name, "test")
        assert {row.label for row in train} == set(source.task(name).options)
        assert leaked(train, test) == 0


def test_layouts_mix_in_one_folder(tmp_path):
    files = authors_task("SC/IMDB") | authors_task("SC/books") | authors_task("QQP/QQP")
    files |= {"pie/train.csv": "text,label\na,x\nb,y\n", "tart.yaml": "train: pie/train.csv"}
    files |= {"notes.txt": "", "._pie.yaml": "", "space.yaml": "not: a task"}
    source = open_source(folder_of(tmp_path, files))
    assert set(source.task_names()) == {"IMDB", "books", "QQP", "pie", "tart", "space"}
    assert source.rows("imdb", "test") == [Row(0, "test 0", "Good"), Row(1, "test 1", "Bad")]
    assert source.task("books").instruction == BENCHMARK["IMDB"].instruction
    assert source.rows("tart", "train") == source.rows("pie", "train")
    with pytest.raises(InputError, match="Did you mean IMDB"):
        source.task("imbd")


def test_dev_json_is_never_read_and_test_json_may_be_absent(tmp_path):
    files = authors_task("SC/IMDB")
    files["SC/IMDB/dev.json"] = files.pop("SC/IMDB/test.json")
    source = open_source(folder_of(tmp_path, files))
    assert not source.has_test("IMDB")
    train, validation = carve(source.task("IMDB"), source.rows("IMDB", "train"), None, 10)
    assert {row.text for row in train + validation} == {"train 0", "train 1"}
    assert all(
        set(files) == {"labels", "train", "test"} for files in published_checksums().values()
    )


def test_only_test_rows_may_lack_an_agreed_label(tmp_path):
    unsure = [{"sentence": "so", "label": "-"}]
    files = authors_task("NLI/MNLI") | {f"NLI/MNLI/{p}.json": unsure for p in ("train", "test")}
    source = open_source(folder_of(tmp_path, files))
    assert source.rows("MNLI", "test") == [Row(0, "so", "-")]
    with pytest.raises(InputError, match="line 1: label '-' is not in labels"):
        source.rows("MNLI", "train")


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"SC/IMDB/labels.json": ["a", "A."]}, "cannot be told apart"),
        ({"SC/IMDB/labels.json": [0, 1]}, "must be text"),
        ({"SC/IMDB/labels.json": {"a": 1}}, "must hold a JSON array"),
        ({"SC/IMDB/labels.json": "[a"}, "not one JSON array"),
        ({"SC/IMDB/train.json": [{"text": "a", "label": "Good"}]}, 'must have a "sentence"'),
        ({"imdb/train.csv": ""}, "both define task"),
    ],
)
def test_a_bad_benchmark_folder_is_refused(tmp_path, files, cause):
    with pytest.raises(InputError, match=cause):
        open_source(folder_of(tmp_path, authors_task("SC/IMDB") | files)).rows("IMDB", "train")


def test_a_folder_without_tasks_is_refused(tmp_path):
    folder_of(tmp_path, {"train.csv": ""})
    with pytest.raises(InputError, match="holds no task"):
        open_source(tmp_path)
    with pytest.raises(InputError, match=r"OLORA_RAY_DATA: .* is not a folder"):
        open_source(tmp_path / "train.csv", "OLORA_RAY_DATA")


@pytest.fixture
def mirror(tmp_path):
    """A download from a server on this machine, what it serves, and what it was asked for."""
    served, asked = folder_of(tmp_path / "served", authors_task("SC/IMDB")) / "SC/IMDB", []

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            asked.append(self.path.rpartition("/")[2])

    sums = {"IMDB": {path.stem: blob_id(path.read_bytes()) for path in served.iterdir()}}
    handler = partial(Handler, directory=tmp_path / "served")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        yield Download(url, tmp_path / "cache", sums), served, asked
        server.shutdown()


def test_files_are_downloaded_once_and_again_if_damaged(mirror):
    download, _, asked = mirror
    rows = Downloaded(download).rows("IMDB", "train")
    assert Downloaded(download).has_test("IMDB")
    assert Downloaded(download).rows("IMDB", "train") == rows
    assert sorted(asked) == ["labels.json", "train.json"]
    (download.folder / "SC/IMDB/train.json").write_text("[]")
    assert Downloaded(download).rows("IMDB", "train") == rows


def test_a_file_with_another_checksum_is_refused_and_not_kept(mirror):
    download, served, _ = mirror
    (served / "labels.json").write_text('["Bad", "Good"]')
    with pytest.raises(StudyError, match="not the published file"):
        Downloaded(download).task("IMDB")
    assert not list(download.folder.rglob("*.json"))


def test_a_failed_download_points_to_the_data_flag(mirror):
    download, served, _ = mirror
    (served / "labels.json").unlink()
    with pytest.raises(StudyError, match=r"(?s)404.*--data"):
        Downloaded(download).task("IMDB")


def test_blob_ids_are_those_of_git():
    assert blob_id(b"hello\n") == "ce013625030ba8dba906f756967f9e9ca394464a"


@needs_benchmark
def test_checksums_are_those_of_the_pinned_commit():
    with (SHARED / "reference/benchmark-files.tsv").open() as file:
        listed = [set(row) for row in csv.reader(file, delimiter="\t")]
    for name, task in BENCHMARK.items():
        for file, checksum in published_checksums()[name].items():
            entry = {f"CL_Benchmark/{task.family}/{name}/{file}.json", checksum}
            assert any(entry <= row for row in listed), entry


@needs_benchmark
@pytest.mark.parametrize("name", BENCHMARK)
def test_real_rows_load_and_have_their_passage(name):
    source = open_source(SHARED / "CL_Benchmark")
    task, rows = source.task(name), source.rows(name, "train") + source.rows(name, "test")
    assert {row.label for row in rows} - {"-"} == set(task.options)
    whole = [task.passage_span(row.text) == (0, len(row.text)) for row in rows]
    assert set(whole) == {task.passage is None}
