"""The flags that several commands share, and the keywords of `olora_ray.api` that they become."""

import json
from argparse import Namespace
from collections.abc import Mapping
from typing import Any

from olora_ray.cli.command import Parser
from olora_ray.execution.tracking import TRACKERS
from olora_ray.methods import METHODS
from olora_ray.runs.presets import PRESETS
from olora_ray.settings.declarations import HELPERS
from olora_ray.studies.arguments import default_results
from olora_ray.studies.study import Study
from olora_ray.utils.errors import InputError, quote
from olora_ray.utils.yaml_files import parse

_RESULTS = "a folder, s3:// or gs:// (default: OLORA_RAY_RESULTS, else ~/olora_results)"


def add_input_flags(parser: Parser) -> None:
    """Those that say what is learned, by which model and how."""
    add = parser.add_argument
    add("--order", nargs="+", action="extend", metavar="N", help="1 to 6, or 1 and 2 of SuperNI")
    add("--tasks", metavar="A,B,C", help="any sequence of tasks")
    add("--benchmark", metavar="olora|superni", help="whose orders and tasks (default: olora)")
    add(
        "--preset",
        metavar="|".join(PRESETS),
        help="default: OLORA_RAY_PRESET, else paper on a GPU, else demo",
    )
    add(
        "--data",
        metavar="DIR",
        help="a benchmark or task folder (default: OLORA_RAY_DATA, else the preset's source)",
    )
    add("--general", metavar="DIR", help="the files of mmlu and alpaca (default: the Hub)")
    add("--model", metavar="ID|DIR", help="a Hub id or a folder (default: the preset's)")
    add("--method", metavar="NAME", help=f"a plug-in's, or {', '.join(METHODS)} (default: olora)")
    add("--init-adapter", metavar="DIR", help="a PEFT LoRA to start from, as a frozen earlier task")
    add(
        "--set",
        dest="settings",
        action="append",
        metavar="KEY=VALUE",
        help="any setting, such as lambda1=[0,0.5,5]; repeatable",
    )
    _add_plugin_flag(parser)


def add_cluster_flags(parser: Parser) -> None:
    add = parser.add_argument
    add("--results", metavar="URI", help=_RESULTS)
    add("--workers", metavar="N", help="workers in a group (default: what fits)")
    add("--groups", metavar="N", help="groups side by side (default: what fits)")


def add_study_flags(parser: Parser, seeds: str) -> None:
    """Those of `tune`, `train` and `ablate`."""
    add_input_flags(parser)
    add_cluster_flags(parser)
    add = parser.add_argument
    add("--seed", nargs="+", action="extend", metavar="N", help=seeds)
    add("--study", metavar="NAME", help="default: a name made from the command")
    add("--max-hours", metavar="H", help="then stop, and report what has ended")
    add(
        "--track",
        action="append",
        metavar="|".join(TRACKERS),
        help="also send settings, losses and scores there as stages end; repeatable",
    )
    add("--dry-run", action="store_true", help="check everything and print the plan; train nothing")


def add_run_flags(parser: Parser) -> None:
    """Those by which `export`, `predict` and `evaluate` name a model."""
    add = parser.add_argument
    add("run", metavar="RUN", help="a run_id, or `best` for the winner of the latest study")
    add("--results", metavar="URI", help=_RESULTS)
    add("--study", metavar="NAME", help="with `best`: the winner of this study")
    add("--order", metavar="N", help="with `best`: the winner on this order")
    add("--position", type=int, metavar="N", help="the model after N tasks (default: all)")
    _add_plugin_flag(parser)


def add_store_flags(parser: Parser) -> None:
    """Those of `list`, `show` and `remove`."""
    parser.add_argument("--results", metavar="URI", default=default_results(), help=_RESULTS)
    add_json_flag(parser)


def add_json_flag(parser: Parser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON in place of text")


def print_json(record: Mapping[str, Any]) -> None:
    from olora_ray.store.files import FORMAT

    print(json.dumps({"format": FORMAT, **record}, indent=1))


def keywords(flags: Namespace) -> dict[str, Any]:
    given = {name: value for name, value in vars(flags).items() if value is not None}
    if "settings" in given:
        given["settings"] = dict(map(_assignment, given["settings"]))
    return given


def print_summary(study: Study) -> None:
    if study.summary:
        print(f"\n{study.summary}", flush=True)


def _add_plugin_flag(parser: Parser) -> None:
    parser.add_argument(
        "--plugin",
        dest="plugins",
        action="append",
        metavar="FILE|MODULE",
        help="your own constraints, methods, strategies or metrics; repeatable",
    )


def _assignment(assignment: str) -> tuple[str, Any]:
    key, equals, text = (part.strip() for part in assignment.partition("="))
    if not equals or not text:
        raise InputError(f"--set: {quote(assignment)} must have the form KEY=VALUE.")
    return key, text if key.casefold() in ("model", *HELPERS) else parse(text, f"--set {key}")
