from pathlib import Path

from olora_ray.domain.stage import ModelSpec
from olora_ray.store.models import folder_checksum, on_this_machine, upload


def test_a_worker_gets_a_model_folder_without_its_pickles(files, tmp_path_factory, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
    folder = tmp_path_factory.mktemp("model")
    for name in ("config.json", "model.safetensors", "pytorch_model.bin"):
        (folder / name).write_text(name)
    upload(files, folder, checksum := folder_checksum(folder))
    (folder / "model.safetensors").write_text("trained on")
    assert folder_checksum(folder) != checksum

    copy = Path(on_this_machine(files, ModelSpec("model", checksum, is_folder=True)).source)
    assert {path.name: path.read_text() for path in copy.iterdir()} == {
        "config.json": "config.json",
        "model.safetensors": "model.safetensors",
    }
