"""Load plug-ins for the length of one call, and forget them after it."""

import os
import sys
import traceback
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from importlib import import_module, metadata
from importlib.abc import ExecutionLoader, MetaPathFinder
from importlib.machinery import ModuleSpec
from importlib.util import spec_from_loader

from olora_ray.plugins.registry import REGISTRIES, importing
from olora_ray.plugins.source import PluginSource, SourceFile, read_plugin
from olora_ray.settings.declarations import SETTINGS
from olora_ray.utils.errors import InputError

ENTRY_POINTS = "olora_ray"


def named_and_installed(names: Iterable[str | os.PathLike[str]]) -> AbstractContextManager[None]:
    """Load the plug-ins that the user has named, and those of the entry-point group."""
    installed = sorted(point.module for point in metadata.entry_points(group=ENTRY_POINTS))
    return loaded([read_plugin(name) for name in [*installed, *(os.fspath(n) for n in names)]])


@contextmanager
def loaded(plugins: Sequence[PluginSource]) -> Iterator[None]:
    """Run these sources, and undo what they register when the block ends.

    The text in memory is what runs, whatever is on the disk or was imported before.
    """
    importer = _Importer(plugins)
    registered = [(names, dict(names)) for names in (SETTINGS, *REGISTRIES)]
    paths = {plugin.path for plugin in plugins}
    hidden = {name: sys.modules.pop(name) for name in importer.files if name in sys.modules}
    sys.meta_path.insert(0, importer)
    try:
        for plugin in plugins:
            _run(plugin)
        yield
    finally:
        sys.meta_path.remove(importer)
        for name in importer.files:
            sys.modules.pop(name, None)
        sys.modules.update(hidden)
        for names, before in registered:
            for name in list(names):
                if name in before and names[name] is not before[name]:
                    names[name] = before[name]
                elif name not in before and names[name].plugin_path in paths:
                    del names[name]


def place_of(error: BaseException, plugins: Sequence[PluginSource]) -> str:
    """Name the last line of a plug-in that an error passed through, as the start of a message."""
    paths = {file.path for plugin in plugins for file in plugin.files}
    frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename in paths]
    return f"{frames[-1].filename}, line {frames[-1].lineno}: " if frames else ""


def _run(plugin: PluginSource) -> None:
    with importing(plugin):
        try:
            import_module(plugin.files[0].module)
        except (Exception, SystemExit) as error:
            kind = "" if isinstance(error, InputError) else f"{type(error).__name__}: "
            cause = f"{place_of(error, [plugin])}{kind}{error}"
            raise InputError(f"--plugin: {cause.rstrip('.')}.") from error
    owners = [spec.plugin for names in REGISTRIES for spec in names.values() if spec.plugin]
    if plugin.path not in {file.path for owner in owners for file in owner.files}:
        raise InputError(
            f"--plugin: {plugin.path} registers nothing.\n"
            'Decorate a function with @api.constraint("name"), or see docs/guides/plugins.md.'
        )


class _Importer(MetaPathFinder, ExecutionLoader):
    """Imports modules from text that is held in memory."""

    def __init__(self, plugins: Sequence[PluginSource]) -> None:
        self.files: dict[str, SourceFile] = {}
        for file in (file for plugin in plugins for file in plugin.files):
            if (other := self.files.setdefault(file.module, file)).text != file.text:
                raise InputError(
                    f"--plugin: {other.path} and {file.path} are both imported as {file.module}. "
                    "Rename one."
                )

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return spec_from_loader(name, self) if name in self.files else None

    def get_filename(self, fullname: str) -> str:
        return self.files[fullname].path

    def get_source(self, fullname: str) -> str:
        return self.files[fullname].text

    def is_package(self, fullname: str) -> bool:
        return self.files[fullname].path.endswith("__init__.py")
