"""Load plug-ins for the length of one call, and forget them after it."""

import os
import sys
import traceback
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module, metadata
from importlib.abc import ExecutionLoader, MetaPathFinder
from importlib.machinery import ModuleSpec
from importlib.util import spec_from_loader
from typing import Any

from olora_ray.plugins.hidden_code import check_shows_its_code
from olora_ray.plugins.registry import REGISTRIES, importing
from olora_ray.plugins.source import PluginSource, SourceFile, read_plugin
from olora_ray.settings.declarations import SETTINGS
from olora_ray.utils.errors import InputError

ENTRY_POINTS = "olora_ray"


@contextmanager
def named_and_installed(names: Iterable[str | os.PathLike[str]]) -> Iterator[None]:
    """Load the plug-ins that the user has named or imported, and those of the entry-point group.

    All are read from the disk, so an edit counts whether or not a module was reloaded.
    """
    installed = sorted(point.module for point in metadata.entry_points(group=ENTRY_POINTS))
    named = [read_plugin(name) for name in [*installed, *(os.fspath(n) for n in names)]]
    paths = {file.path for plugin in named for file in plugin.files}
    imported = [one.read_again() for one in registered_plugins() if one.path not in paths]
    plugins = [*imported, *named]
    while True:
        # Only running a plug-in shows what it imports through a change to `sys.path`. One that
        # has such modules is run again, with them as part of its source.
        with _importing_from(plugins):
            if (whole := _run_and_complete(plugins)) == plugins:
                for plugin in plugins:
                    check_shows_its_code(plugin)
                yield
                return
        plugins = whole


@contextmanager
def loaded(plugins: Sequence[PluginSource]) -> Iterator[None]:
    """Run these sources, and undo what they register when the block ends.

    The text in memory is what runs, whatever is on the disk or was imported before.
    """
    with _importing_from(plugins):
        for plugin in plugins:
            _run(plugin)
        yield


def registered_plugins() -> list[PluginSource]:
    """List the plug-ins that have a component now, each after any that it imports."""
    owners = [spec.plugin for names in REGISTRIES for spec in names.values() if spec.plugin]
    by_path = {plugin.path: plugin for plugin in owners}
    return sorted(by_path.values(), key=lambda plugin: len(plugin.files))


@contextmanager
def _importing_from(plugins: Sequence[PluginSource]) -> Iterator[None]:
    """Make imports take these sources, in place of any earlier version and its components."""
    importer = _Importer(plugins)
    registries: list[dict[str, Any]] = [SETTINGS, *REGISTRIES]
    registered = [(names, dict(names)) for names in registries]
    paths = {file.path for file in importer.files.values()}
    hidden = {name: sys.modules.pop(name) for name in importer.files if name in sys.modules}
    search_path = list(sys.path)

    def forget_their_components() -> None:
        for names in registries:
            for name in [name for name, spec in names.items() if spec.plugin_path in paths]:
                del names[name]

    forget_their_components()
    sys.meta_path.insert(0, importer)
    try:
        yield
    finally:
        sys.meta_path.remove(importer)
        if plugins:
            sys.path[:] = search_path
        for name in importer.files:
            sys.modules.pop(name, None)
        sys.modules.update(hidden)
        forget_their_components()
        for names, before in registered:
            others = {name: spec for name, spec in names.items() if name not in before}
            names.clear()
            names.update(before | others)


def _run_and_complete(plugins: Sequence[PluginSource]) -> list[PluginSource]:
    """Run the plug-ins until one turns out to have more modules, and return them with those."""
    for index, plugin in enumerate(plugins):
        before, failure = set(sys.modules), None
        try:
            _run(plugin)
        except InputError as error:  # A module that it lacks may be an earlier version in memory.
            failure = error
        known, new = {file.module for file in plugin.files}, sys.modules.keys() - before
        whole = plugin.read_again()
        if added := {file.module for file in whole.files} - known:
            for name in added & new:
                del sys.modules[name]
            return [*plugins[:index], whole, *plugins[index + 1 :]]
        if failure:
            raise failure
    return list(plugins)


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
    if plugin.path not in {file.path for owner in registered_plugins() for file in owner.files}:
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
