"""The source of a plug-in: its module, and the user's own modules that it imports.

It is read once, as text. That text is hashed into stage ids, sent to the workers and run there and
in the driver, so an id can never stand for other code than what ran.
"""

import ast
import hashlib
import importlib.util
import re
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path

from olora_ray.domain.ids import plugin_version
from olora_ray.utils.errors import InputError, quote

_DECORATORS = ("constraint", "method", "strategy", "metric")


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
        used = {word for tree in trees for node in ast.walk(tree) for word in _names_used(node)}
        for tree in trees:
            tree.body = [node for node in tree.body if not _is_other(node, (kind, name), used)]
        return plugin_version(map(ast.unparse, trees))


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
        root = place if top == own else _neighbour(top, place.parent)
        if name in files or root is None or (path := _file_of(name, root)) is None:
            continue
        try:  # A namespace package has no file. An empty one stands for it on the workers.
            text = importlib.util.decode_source(path.read_bytes()) if path.exists() else ""
            tree = ast.parse(text)
        except (OSError, SyntaxError, ValueError) as error:
            line = f", line {error.lineno}" if isinstance(error, SyntaxError) else ""
            raise InputError(f"--plugin: {path}{line}: {getattr(error, 'msg', error)}.") from None
        files[name] = SourceFile(name, str(path), text)
        parent = name.rpartition(".")[0]
        if parent:
            wanted.append(parent)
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


def _neighbour(name: str, folder: Path) -> Path | None:
    """Find the user's own module or package in `folder`, unless `name` means a library."""
    if name in ("", "olora_ray") or folder.name in ("site-packages", "dist-packages"):
        return None
    if (spec := PathFinder.find_spec(name, [str(folder)])) is None:
        return None
    usual = importlib.util.find_spec(name)
    return None if usual and usual.origin and usual.origin != spec.origin else _place_of(spec)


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
