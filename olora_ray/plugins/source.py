"""The source of a plug-in: its module, and the user's own modules that it imports.

It is read once, as text. That text is hashed into stage ids, sent to the workers and run there and
in the driver, so an id can never stand for other code than what ran.
"""

import ast
import hashlib
import importlib.util
import re
import sysconfig
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path

from olora_ray.domain.ids import plugin_version
from olora_ray.utils.errors import InputError, quote

_DECORATORS = ("constraint", "method", "strategy", "metric")
_LIBRARIES = ("olora_ray", "deepspeed", "numpy", "peft", "ray", "torch", "transformers")
"""These are libraries even as a checkout, since they have run before any plug-in does."""
_ONCE_IDLE = {
    "register_step_pre_hook",
    "register_step_post_hook",
    "register_post_accumulate_grad_hook",
}
"""Stores may hold stages that such a hook had no effect on, so it is part of a method's version."""


@dataclass(frozen=True)
class SourceFile:
    """One module of a plug-in."""

    module: str
    path: str
    text: str


@dataclass(frozen=True)
class PluginSource:
    """All the text that a plug-in runs, besides installed libraries."""

    files: tuple[SourceFile, ...]
    """The plug-in's modules, starting with the one to import."""

    @property
    def path(self) -> str:
        return self.files[0].path

    def version(self, kind: str, name: str) -> str:
        """Hash the code behind one registered name.

        Paths, comments and layout are left out. So is whatever is registered under another name
        and is not used by the rest, so that editing one idea does not retrain its neighbours.
        """
        trees = [ast.parse(file.text) for file in self.files]
        used = _words_in(trees)
        for tree in trees:
            tree.body = [node for node in tree.body if not _is_other(node, (kind, name), used)]
        code = list(map(ast.unparse, trees))
        if kind == "method":
            code += _ONCE_IDLE.intersection(_words_in(trees))
        return plugin_version(code)

    def read_again(self) -> "PluginSource":
        """Read the plug-in as it is now. If its file is gone, the text stays as it is."""
        first = self.files[0]
        if not Path(first.path).exists():
            return self
        depth = first.module.count(".") + first.path.endswith("__init__.py")
        place = Path(first.path).parents[depth - 1] if depth else Path(first.path)
        return _with_imports(first.module, place)


def read_plugin(name: str) -> PluginSource:
    """Read a `.py` file or a module, without running any of it."""
    if name.endswith(".py") or not all(part.isidentifier() for part in name.split(".")):
        path = Path(name).expanduser().resolve()
        if path.suffix != ".py" or not path.is_file():
            raise InputError(f"--plugin: {quote(name)} is neither a .py file nor a module's name.")
        # Under its own name, a file such as `random.py` would hide a library.
        mark = hashlib.sha256(bytes(path)).hexdigest()[:6]
        module = re.sub(r"\W", "_", f"olora_plugin_{path.stem}_{mark}")
        return _with_imports(module, path)
    top = name.partition(".")[0]
    spec = importlib.util.find_spec(top) or PathFinder.find_spec(top, [str(Path.cwd())])
    if spec is None or _file_of(name, _place_of(spec)) is None:
        raise InputError(
            f"--plugin: there is no module {quote(name)} with Python source.\n"
            "Install it, or give the path of its .py file."
        )
    return _with_imports(name, _place_of(spec))


def read_source(module: str, path: str) -> SourceFile:
    """Read one module. A namespace package has no file, so an empty one stands for it."""
    is_namespace = path.endswith("__init__.py") and not Path(path).exists()
    try:
        text = "" if is_namespace else importlib.util.decode_source(Path(path).read_bytes())
        ast.parse(text)
    except (OSError, SyntaxError, ValueError) as error:
        line = f", line {error.lineno}" if isinstance(error, SyntaxError) else ""
        raise InputError(f"--plugin: {path}{line}: {getattr(error, 'msg', error)}.") from None
    return SourceFile(module, path, text)


def _with_imports(module: str, place: Path) -> PluginSource:
    """Read a module, and the user's own modules that it imports.

    Args:
        place: the file or folder of the top-level module that `module` belongs to.
    """
    files: dict[str, SourceFile] = {}
    wanted = [module]
    own = module.partition(".")[0]
    while wanted:
        name = wanted.pop()
        top = name.partition(".")[0]
        root = place if top == own else _own_module(top, place.parent)
        if name in files or root is None or (path := _file_of(name, root)) is None:
            continue
        files[name] = read_source(name, str(path))
        parent = name.rpartition(".")[0]
        if parent:
            wanted.append(parent)
        tree = ast.parse(files[name].text)
        wanted += _imported(tree, name if path.stem == "__init__" else parent)
    return PluginSource(tuple(files.values()))


def _imported(tree: ast.Module, package: str) -> Iterator[str]:
    """Yield every imported name that may be a module, also from inside functions."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            start = package.split(".")[: package.count(".") + 2 - node.level] if node.level else []
            module = ".".join(filter(None, [*start, node.module]))
            yield from (module, *(f"{module}.{alias.name}" for alias in node.names))
        elif name := named_import(node):
            yield name


def named_import(node: ast.AST) -> str | None:
    """Return the module of a call such as `import_module("name")`.

    It is empty if the name is computed, and None for any other node.
    """
    if not (
        isinstance(node, ast.Call) and {"import_module", "__import__"} & _words_in([node.func])
    ):
        return None
    match node.args:
        case [ast.Constant(str(name)), *_] if not name.startswith("."):
            return name
    return ""


def _own_module(name: str, folder: Path) -> Path | None:
    """Find the user's own module or package on `sys.path` or in `folder`. A library is neither."""
    if name in ("", "__main__", *_LIBRARIES):
        return None
    beside = PathFinder.find_spec(name, [str(folder)])
    usual = find_module(name)
    spec = usual if usual and (usual.origin or not beside) else beside
    if spec is None or not (spec.has_location or spec.submodule_search_locations):
        return None
    return None if _is_installed(place := _place_of(spec)) else place


def find_module(name: str) -> ModuleSpec | None:
    """Find a top-level module as an import would, without running it."""
    with suppress(ValueError):  # A module that was made by hand has no spec.
        return importlib.util.find_spec(name)
    return None


def _is_installed(place: Path) -> bool:
    standard = Path(sysconfig.get_path("stdlib")).resolve()
    return place.is_relative_to(standard) or bool(
        {"site-packages", "dist-packages"} & {*place.parts}
    )


def _place_of(spec: ModuleSpec) -> Path:
    """Return the folder of a package, or the file of a single module."""
    return Path(next(iter(spec.submodule_search_locations or [spec.origin or ""]))).resolve()


def _file_of(module: str, root: Path) -> Path | None:
    """Find a module's file, given the file or folder of its top-level module."""
    parts = module.split(".")[1:]
    if not root.is_dir():
        return root if root.suffix == ".py" and not parts else None
    path = root.joinpath(*parts)
    if parts and not (path / "__init__.py").exists() and path.with_suffix(".py").is_file():
        return path.with_suffix(".py")
    return path / "__init__.py" if path.is_dir() else None


def _words_in(trees: Iterable[ast.AST]) -> set[str]:
    return {word for tree in trees for node in ast.walk(tree) for word in _names_used(node)}


def _names_used(node: ast.AST) -> list[str]:
    match node:
        case ast.Name(id=name) | ast.Attribute(attr=name) | ast.alias(name=name):
            return [name]
    return []


def _is_other(node: ast.stmt, own: tuple[str, str], used: set[str]) -> bool:
    """Say whether a definition only registers another component, and is used by nothing else."""
    if not isinstance(node, ast.FunctionDef | ast.ClassDef) or node.name in used:
        return False
    registered = [_registration(decorator) for decorator in node.decorator_list]
    return bool(registered) and None not in registered and own not in registered


def _registration(decorator: ast.expr) -> tuple[str, str] | None:
    """Return the kind and name that a decorator registers, or None if it is another decorator."""
    match decorator:
        case ast.Call(
            func=ast.Name(id=kind) | ast.Attribute(attr=kind), args=[ast.Constant(str(name))]
        ) if kind in _DECORATORS:
            return kind, name
    return None
