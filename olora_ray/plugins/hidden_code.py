"""Refuse a plug-in that runs code which its version would not cover."""

import ast
from collections.abc import Iterator

from olora_ray.plugins.source import PluginSource, find_module, named_import
from olora_ray.utils.errors import InputError

_RUNS_A_FILE = ("spec_from_file_location", "SourceFileLoader", "run_path", "run_module")
_HOOKS_ALL_OPTIMIZERS = ("register_optimizer_step_pre_hook", "register_optimizer_step_post_hook")


def check_shows_its_code(plugin: PluginSource) -> None:
    """Refuse code that is found only as the plug-in runs. Call it while the plug-in is loaded."""
    for file in plugin.files:
        for line, problem in _problems(ast.parse(file.text)):
            raise InputError(f"--plugin: {file.path}, line {line}: {problem}")


def _problems(tree: ast.Module) -> Iterator[tuple[int, str]]:
    moves_path = _moves_path_late(tree)
    for node in ast.walk(tree):
        match node:
            case ast.Call() if named_import(node) == "":
                yield node.lineno, _unseen("an import of a computed name")
            case ast.Call(func=ast.Name(id="exec" as name)):
                yield node.lineno, _unseen(name)
            case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name)):
                if name in _RUNS_A_FILE:
                    yield node.lineno, _unseen(name)
                elif name in _HOOKS_ALL_OPTIMIZERS:
                    problem = f"{name} would change the steps of every method."
                    yield node.lineno, f"{problem}\nDefine `before_step` or `after_step` instead."
            case ast.FunctionDef() if moves_path:
                yield from _unknown_imports(node)


def _unknown_imports(function: ast.AST) -> Iterator[tuple[int, str]]:
    """Yield the imports of a function whose module cannot be known before the function runs."""
    for node in ast.walk(function):
        match node:
            case ast.Import(names=aliases):
                names = [alias.name for alias in aliases]
            case ast.ImportFrom(module=str(module), level=0):
                names = [module]
            case ast.Call() if called := named_import(node):
                names = [called]
            case _:
                continue
        for name in names:
            if not find_module(name.partition(".")[0]):
                yield node.lineno, _unseen(f"the import of {name}")


def _moves_path_late(tree: ast.Module) -> bool:
    """Tell whether any function of a file touches `sys.path`."""
    return any(
        isinstance(node, ast.Attribute) and ast.unparse(node) in ("sys.path", "site.addsitedir")
        for function in ast.walk(tree)
        if isinstance(function, ast.FunctionDef)
        for node in ast.walk(function)
    )


def _unseen(what: str) -> str:
    return (
        f"{what} runs code that cannot be hashed, so an edit of it would retrain nothing.\n"
        "Use an import statement at the top of the file, after any change to sys.path."
    )
