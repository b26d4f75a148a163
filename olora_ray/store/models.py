"""Copies of model folders, since a worker cannot count on seeing the driver's disk."""

import errno
import hashlib
import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from pyarrow import fs

from olora_ray.domain.ids import checksum_of, digest, model_folder_revision
from olora_ray.domain.stage import ModelSpec
from olora_ray.store.files import Files
from olora_ray.utils.cache import cache_folder
from olora_ray.utils.errors import NodeError

_HASHED = (".json", ".safetensors", ".model", ".txt")
# These are copied too, but stay out of the checksum, which stage ids are built on. What they do to
# a prompt reaches a stage's id through its tokens.
_COMPANIONS = (
    *("*.jinja", "additional_chat_templates/*.jinja", "*.spm", "*.tiktoken", "*.codes", "*.vocab"),
    *("*.bpe", "*.tokenizer", "tokenizer.model.*", "LICENSE*", "NOTICE*"),
)
_ADAPTER_FILES = ("adapter_config.json", "adapter_model.safetensors")


def folder_checksum(folder: Path) -> str:
    """Hash the files of a model folder. The result serves as the model's revision."""
    sums = {}
    for path in _model_files(folder):
        with path.open("rb") as file:
            sums[path.name] = hashlib.file_digest(file, "sha256").hexdigest()
    return model_folder_revision(sums)


def upload(files: Files, folder: Path, checksum: str) -> None:
    """Copy a model folder into the store, unless a whole copy is there."""
    record = files.read_json(f"models/{checksum}.json")
    if record is None:
        for path in _model_files(folder):
            files.write(f"models/{checksum}/{path.name}", path.read_bytes())
    companions = _companions(folder)
    sums = {name: checksum_of(content) for name, content in companions.items()}
    stored = (record or {}).get("companions", {})
    if record is None or not sums.items() <= stored.items():
        for name, content in companions.items():
            files.write(f"models/{checksum}/{name}", content)
        record = {"name": folder.name, "companions": stored | sums}
        files.write_json(f"models/{checksum}.json", record)


def keep_adapter(files: Files, folder: Path, checksum: str) -> None:
    """Copy a user's adapter as PEFT saved it, so that its runs can be replayed after an edit."""
    for name in _ADAPTER_FILES:
        files.write(f"{adapter_folder(checksum)}/{name}", (folder / name).read_bytes())


def adapter_folder(checksum: str) -> str:
    return f"adapters/{checksum}"


def is_kept_adapter(files: Files, folder: Path, checksum: str) -> bool:
    """Tell whether a folder holds the adapter that `keep_adapter` has copied."""
    return all(
        (folder / name).is_file()
        and (folder / name).read_bytes() == files.read(f"{adapter_folder(checksum)}/{name}")
        for name in _ADAPTER_FILES
    )


def template_name(checksum: str, frame: Sequence[str]) -> str:
    """Name the chat template that gave a run its `frame`. The folder's own may be edited later."""
    return f"models/{checksum}-{digest(frame)}.jinja"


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
    companions = (files.read_json(f"models/{base.revision}.json") or {}).get("companions")
    name = f"{base.revision}-{digest(companions)}" if companions else base.revision
    copy = cache_folder() / "models" / name
    if not copy.exists():
        copy.parent.mkdir(parents=True, exist_ok=True)
        draft = Path(tempfile.mkdtemp(dir=copy.parent))
        download = partial(fs.copy_files, stored, str(draft), source_filesystem=files.system)
        try:
            files.request(download)
        except OSError as error:
            shutil.rmtree(draft)
            if error.errno == errno.ENOSPC:
                raise NodeError(f"{copy.parent} has no room for the model.") from error
            raise
        try:
            draft.rename(copy)
        except OSError:  # Another worker on this machine was first.
            shutil.rmtree(draft)
    return replace(base, source=str(copy))


def _companions(folder: Path) -> dict[str, bytes]:
    paths = {path for pattern in _COMPANIONS for path in folder.glob(pattern) if path.is_file()}
    return {
        path.relative_to(folder).as_posix(): path.read_bytes()
        for path in sorted(paths)
        if path.suffix not in _HASHED
    }


def _model_files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if path.is_file() and path.suffix in _HASHED)
