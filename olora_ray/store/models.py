"""Copies of model folders, since a worker cannot count on seeing the driver's disk."""

import hashlib
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

from pyarrow import fs

from olora_ray.domain.ids import model_folder_revision
from olora_ray.domain.stage import ModelSpec
from olora_ray.store.files import Files
from olora_ray.utils.cache import cache_folder

_NEEDED = (".json", ".safetensors", ".model", ".txt")


def folder_checksum(folder: Path) -> str:
    """Hash the files of a model folder. The result serves as the model's revision."""
    sums = {}
    for path in _model_files(folder):
        with path.open("rb") as file:
            sums[path.name] = hashlib.file_digest(file, "sha256").hexdigest()
    return model_folder_revision(sums)


def upload(files: Files, folder: Path, checksum: str) -> None:
    """Copy a model folder into the store, unless a whole copy is there."""
    if files.read_json(f"models/{checksum}.json") is None:
        for path in _model_files(folder):
            files.write(f"models/{checksum}/{path.name}", path.read_bytes())
        files.write_json(f"models/{checksum}.json", {"name": folder.name})


def on_this_machine(files: Files, base: ModelSpec) -> ModelSpec:
    """Point `base` and its helper models at folders that transformers can load here.

    A model that came as a folder is taken from the store. From a bucket, it is downloaded once.
    """
    base = replace(
        base,
        encoder=base.encoder and on_this_machine(files, base.encoder),
        extractor=base.extractor and on_this_machine(files, base.extractor),
    )
    if not base.is_folder:
        return base
    stored = files.path(f"models/{base.revision}")
    if files.is_local:
        return replace(base, source=stored)
    copy = cache_folder() / "models" / base.revision
    if not copy.exists():
        copy.parent.mkdir(parents=True, exist_ok=True)
        draft = Path(tempfile.mkdtemp(dir=copy.parent))
        files.request(lambda: fs.copy_files(stored, str(draft), source_filesystem=files.system))
        try:
            draft.rename(copy)
        except OSError:  # Another worker on this machine was first.
            shutil.rmtree(draft)
    return replace(base, source=str(copy))


def _model_files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if path.is_file() and path.suffix in _NEEDED)
