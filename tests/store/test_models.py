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


def test_companion_files_travel_and_follow_edits_but_rename_nothing(
    files, tmp_path_factory, monkeypatch
):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
    folder = tmp_path_factory.mktemp("model")
    (folder / "additional_chat_templates").mkdir()
    (folder / "config.json").write_text("{}")
    upload(files, folder, checksum := folder_checksum(folder))
    base = ModelSpec("model", checksum, is_folder=True)
    on_this_machine(files, base)
    names = "chat_template.jinja", "additional_chat_templates/tools.jinja", "source.spm"
    for text in ("first", "edited"):
        for name in names:
            (folder / name).write_text(text)
        assert folder_checksum(folder) == checksum
        upload(files, folder, checksum)
        copy = Path(on_this_machine(files, base).source)
        assert {(copy / name).read_text() for name in names} == {text}
