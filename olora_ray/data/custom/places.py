"""Where the training and the test rows of a user's task are: in files, or in a dataset."""

import os
import re
from pathlib import Path

from olora_ray.data.custom.layouts import header_of
from olora_ray.data.custom.task_file import TaskFile, as_yaml
from olora_ray.data.readers import shards
from olora_ray.data.readers.files import is_saved_dataset, read_table, reading, table_of
from olora_ray.data.readers.table import Table
from olora_ray.data.tasks import Part
from olora_ray.utils.errors import InputError, suggest

_VALIDATION = ("validation", "val", "valid", "dev", "eval")


class Places:
    """Finds a task's rows where its task file says, or else in the folder of its name."""

    def __init__(self, folder: Path, name: str, file: Path, keys: TaskFile) -> None:
        self._folder, self._name, self._file, self._keys = folder, name, file, keys

    def has(self, part: Part) -> bool:
        if self._keys.dataset or getattr(self._keys, part):
            return part == "train" or bool(self._keys.test)
        return bool(self._found(part))

    def read(self, part: Part) -> Table:
        if not self.has(part):
            raise InputError(
                f"{self._file}: task {self._name} has no {part} rows.\n"
                f"Write `{part}: FILE` there, or save them as {self._name}/{part}.csv."
            )
        given: str = getattr(self._keys, part)
        if self._keys.dataset:
            return self._split(given or "train")
        files = shards.files_at(self._folder / Path(given).expanduser()) if given else []
        if given and not files:
            raise InputError(
                f"{self._file}: {part} is {given}, but there is no file of rows there."
            )
        return shards.read_shards(files or self._found(part), header_of(self._keys))

    def advice_on_unlabelled_test(self) -> str:
        """Say how to score on the validation rows, which is the custom where labels are secret."""
        if self._keys.dataset:
            return f"Name a split that has answers in {self._file}, as in `test: validation`."
        beside = (self._folder / self._keys.test).parent
        folder = beside if self._keys.test else self._folder / self._name
        for files in filter(None, (shards.part_files(folder, name) for name in _VALIDATION)):
            shard = files[0].with_name(re.sub(r"\d.*", "*", files[0].name, count=1))
            place = os.path.relpath(shard if len(files) > 1 else files[0], self._folder)
            return f"To test on {files[0].name}, write in {self._file}:\n\n  test: {as_yaml(place)}"
        return (
            f"Name a file that has answers in {self._file}, as in `test: FILE`. Or move this one "
            "away, to score on validation rows alone; `predict` can answer its rows."
        )

    def _found(self, part: Part) -> list[Path]:
        files = shards.part_files(self._folder / self._name, part)
        advice = f"Write `{part}: FILE` in {self._file} to choose; a * in FILE takes several."
        shards.check_one_series(files, part, advice)
        shards.check_complete(files, advice)
        return files

    def _split(self, split: str) -> Table:
        keys, local = self._keys, self._folder / Path(self._keys.dataset).expanduser()
        where = f"{self._file}: split {split} of {keys.dataset}"
        if is_saved_dataset(local) or (local / "dataset_dict.json").is_file():
            saved = {path.name: path for path in sorted(local.glob("*")) if is_saved_dataset(path)}
            saved = saved or {"train": local}
            if split not in saved:
                raise InputError(f"{where} does not exist.\n{suggest(split, saved)}")
            return read_table(saved[split])
        with reading(f"{where} cannot be loaded") as datasets:
            name, revision = str(local) if local.is_dir() else keys.dataset, keys.revision or None
            dataset = datasets.load_dataset(
                name, keys.config or None, split=split, revision=revision
            )
            return table_of(dataset, where)
