"""A model's files, in a folder or on the Hub, and what their headers say of its weights."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from huggingface_hub import hf_hub_download, parse_safetensors_file_metadata, try_to_load_from_cache
from huggingface_hub.errors import (
    OfflineModeIsEnabled,
    RemoteEntryNotFoundError,
    SafetensorsParsingError,
)
from safetensors import SafetensorError, safe_open
from torch import Tensor
from transformers.utils import SAFE_WEIGHTS_INDEX_NAME, SAFE_WEIGHTS_NAME, cached_file

from olora_ray.utils.errors import InputError, quote

_COPY_AGAIN = "Copy or download the model again. In a git clone, run `git lfs pull`."


class Stored(NamedTuple):
    """One tensor, as the header of its file describes it."""

    file: str
    dtype: str
    """As safetensors spells it, such as "BF16"."""
    shape: tuple[int, ...]


@dataclass(frozen=True)
class Checkpoint:
    """A model folder, or one commit of a model on the Hub."""

    source: str
    commit: str | None = None
    """None for a folder."""
    where: str = "--model"
    """The flag or setting that named it, for messages."""
    weights_name: str | None = None
    """The file of weights, or their index, if the configuration names one."""

    @property
    def options(self) -> dict[str, Any]:
        """The keywords with which `from_pretrained` reads these files, and runs none of them."""
        return {"revision": self.commit, "trust_remote_code": False}

    def refusal(self, problem: str, remedy: str) -> InputError:
        return InputError(f"{self.where}: {self.source} {problem}.\n{remedy}")

    def find(self, name: str) -> Path | None:
        """Return the path of a small file, downloaded if need be, or None if there is none."""
        found = cached_file(
            self.source, name, revision=self.commit, _raise_exceptions_for_missing_entries=False
        )
        return Path(found) if found else None

    @cached_property
    def tensors(self) -> dict[str, Stored]:
        """Every stored tensor by its name. No weight is read or downloaded."""
        return {name: one for file in self._files() for name, one in self._header(file).items()}

    def read_alike(self, name: str, shape: tuple[int, ...]) -> Iterator[Tensor]:
        """Read the stored tensors that may be the network's weight `name`, of this shape.

        Files may call a weight otherwise than the network does, and hold a tied one only once.
        """
        alike = [key for key, one in self.tensors.items() if one.shape == shape]
        named = [key for key in alike if key.split(".")[-2:] == name.split(".")[-2:]]
        for key in named or alike:
            file = self.tensors[key].file
            path = self._on_disk(file) or hf_hub_download(self.source, file, revision=self.commit)
            with safe_open(path, "pt") as weights:
                yield weights.get_tensor(key)

    def _files(self) -> list[str]:
        """List the files of weights that transformers would load."""
        name = self.weights_name or SAFE_WEIGHTS_NAME
        if not (self.weights_name or self._on_disk(name)) and self.find(SAFE_WEIGHTS_INDEX_NAME):
            name = SAFE_WEIGHTS_INDEX_NAME
        files = self._shards(name) if name.endswith(".index.json") else [name]
        for file in files:  # Transformers would unpickle a file of any other type.
            if not file.endswith(".safetensors") or Path(file).name != file:
                raise self.refusal(
                    f"keeps weights in {quote(file)}, which is no .safetensors file beside its "
                    "config.json",
                    "Save the model again with `save_pretrained`.",
                )
        return files

    def _shards(self, index: str) -> list[str]:
        try:
            path = self.find(index) or Path(self.source, index)
            return sorted(map(str, set(json.loads(path.read_bytes())["weight_map"].values())))
        except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
            raise self.refusal(f"has a damaged {index}: {error!r}", _COPY_AGAIN) from None

    def _on_disk(self, name: str) -> Path | None:
        if self.commit is None:
            return path if (path := Path(self.source, name)).is_file() else None
        cached = try_to_load_from_cache(self.source, name, revision=self.commit)
        return Path(cached) if isinstance(cached, str) else None

    def _header(self, file: str) -> dict[str, Stored]:
        try:
            if path := self._on_disk(file):
                with safe_open(path, "pt") as weights:  # This also checks the file's length.
                    names = weights.keys()
                    parts = {name: weights.get_slice(name) for name in names}
                    return {
                        name: Stored(file, part.get_dtype(), tuple(part.get_shape()))
                        for name, part in parts.items()
                    }
            if self.commit is None:
                raise self._lacks(file)
            header = parse_safetensors_file_metadata(self.source, file, revision=self.commit)
        except RemoteEntryNotFoundError:
            raise self._lacks(file) from None
        except (SafetensorError, SafetensorsParsingError) as error:
            raise self.refusal(f"has a damaged {file}: {error}", _COPY_AGAIN) from None
        except OfflineModeIsEnabled:
            raise self.refusal(
                f"has no {file} in this machine's cache, and HF_HUB_OFFLINE is set",
                f"Unset it, or first run `olora-ray fetch --model {self.source}` with a network.",
            ) from None
        return {n: Stored(file, one.dtype, tuple(one.shape)) for n, one in header.tensors.items()}

    def _lacks(self, file: str) -> InputError:
        if file != SAFE_WEIGHTS_NAME:
            return self.refusal(f"lacks {file}, which holds some of its weights", _COPY_AGAIN)
        return self.refusal(
            f"holds no .safetensors file that transformers loads: neither {SAFE_WEIGHTS_NAME} nor "
            f"{SAFE_WEIGHTS_INDEX_NAME}",
            "Pickled weights (.bin) are not read. If you trust them, load the model with "
            f"transformers, call `save_pretrained(FOLDER)`, and give {self.where} that folder.",
        )
