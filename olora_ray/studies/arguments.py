"""What each command takes, declared once.

A field of these classes is a keyword of `olora_ray.api` and, through its `Flag`, a flag of the
command. Its value is checked here, whether it comes from Python or from a command line.
"""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, field
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import ConfigDict
from pydantic.dataclasses import dataclass

from olora_ray.execution.tracking import TRACKERS
from olora_ray.methods import METHODS
from olora_ray.runs.presets import PRESETS
from olora_ray.runs.shipped import PLANS, SCHEDULES, names_in
from olora_ray.settings.rules import MAX_SEED
from olora_ray.studies.keywords import Flag, folder_name, number, one_of, whole_number

MAX_FRESH_SEEDS = 100

Place = str | Path
_CONFIG = ConfigDict(extra="forbid")
_COUNT = whole_number(1, 100_000)
_STORE = "the store: a folder, s3:// or gs:// (default: OLORA_RAY_RESULTS, else ~/olora_results)"

_Results = Annotated[Place | None, Flag(_STORE, "URI")]
_Workers = Annotated[int | None, _COUNT, Flag("workers in a group (default: what fits)", "N")]
_Local = Annotated[bool, Flag("work in this process with plain PyTorch, and start no Ray")]
_Json = Annotated[bool, Flag("print JSON in place of text", is_keyword=False)]
_Plugins = Annotated[
    Place | Sequence[Place],
    Flag(
        "your own constraints, methods, strategies or metrics",
        "FILE|MODULE",
        name="--plugin",
        takes="repeated",
    ),
]
_Margin = Annotated[
    float | None,
    number("above 0, up to 100", lambda margin: 0 < margin <= 100),
    Flag("a difference too small to matter (default: 2)", "POINTS"),
]


@dataclass(frozen=True, kw_only=True, config=_CONFIG)
class InputArguments:
    """What is learned, by which model and how. `fetch` takes these alone."""

    order: Annotated[
        int | Sequence[int] | None,
        whole_number(1, 6),
        Flag("built-in orders: 1 to 6, or 1 and 2 of SuperNI", "N", takes="several"),
    ] = None
    tasks: Annotated[
        str | Sequence[str] | None,
        Flag("any sequence of up to 1,000 tasks, in place of --order", "A,B,C", takes="commas"),
    ] = None
    benchmark: Annotated[
        str | None,
        one_of(["olora", "superni"]),
        Flag("the benchmark of --order and --tasks (default: olora)", "olora|superni"),
    ] = None
    preset: Annotated[
        str | None,
        one_of(PRESETS),
        Flag(
            "model, rows and budget (default: OLORA_RAY_PRESET, else paper on a GPU, else demo)",
            "|".join(PRESETS),
        ),
    ] = None
    data: Annotated[
        Place | None,
        Flag("a benchmark or task folder (default: OLORA_RAY_DATA, else the preset's)", "DIR"),
    ] = None
    general: Annotated[
        Place | None, Flag("a folder with the files of mmlu and alpaca (default: the Hub)", "DIR")
    ] = None
    model: Annotated[
        Place | None, Flag("a Hub id or a model's folder (default: the preset's)", "ID|DIR")
    ] = None
    method: Annotated[
        str | None,
        Flag(f"the method: {', '.join(METHODS)}, or a plug-in's (default: olora)", "NAME"),
    ] = None
    init_adapter: Annotated[
        Place | None, Flag("a PEFT LoRA to start from, as a frozen earlier task", "DIR")
    ] = None
    settings: Annotated[
        Mapping[str, Any],
        Flag("any setting, such as lambda1=[0,0.5,5]", "KEY=VALUE", name="--set", takes="pairs"),
    ] = field(default_factory=dict)
    plugins: _Plugins = ()


@dataclass(frozen=True, kw_only=True, config=_CONFIG)
class ClusterArguments(InputArguments):
    """The inputs, and where the work is done and stored. `doctor` takes these alone."""

    results: _Results = None
    workers: _Workers = None
    groups: Annotated[
        int | None, _COUNT, Flag("groups that train side by side (default: what fits)", "N")
    ] = None


@dataclass(frozen=True, kw_only=True, config=_CONFIG)
class StudyArguments(ClusterArguments):
    """What `train`, `tune` and `ablate` share."""

    after: Annotated[
        Place | None,
        Flag("go on from a run or an export, with only the new tasks", "RUN|best|DIR"),
    ] = None
    local: _Local = False
    seed: Annotated[
        int | Sequence[int] | None,
        whole_number(0, MAX_SEED),
        Flag("run every schedule on each seed (default: 1, or the plan's)", "N", takes="several"),
    ] = None
    study: Annotated[
        str | None,
        folder_name(),
        Flag("the study's name (default: one made from the command)", "NAME"),
    ] = None
    max_hours: Annotated[
        float | None,
        number("above 0", lambda hours: hours > 0),
        Flag("stop after so many hours, and report what has ended", "H"),
    ] = None
    track: Annotated[
        str | Sequence[str] | None,
        one_of(TRACKERS),
        Flag(
            "also send settings, losses and scores to this tracker",
            "|".join(TRACKERS),
            takes="repeated",
        ),
    ] = None
    dry_run: Annotated[
        bool, Flag("check everything, print the stages, memory, disk and hours, and train nothing")
    ] = False


@dataclass(frozen=True, kw_only=True, config=_CONFIG)
class TrainArguments(StudyArguments):
    """The arguments of `train`."""

    schedule: Annotated[
        Place,
        Flag(
            "paper (the default), release (its authors' scripts), one that a search found "
            f"({', '.join(names_in(SCHEDULES))}), or a YAML file",
            "NAME|FILE",
        ),
    ] = "paper"


@dataclass(frozen=True, kw_only=True, config=_CONFIG)
class TuneArguments(StudyArguments):
    """The arguments of `tune`."""

    strategy: Annotated[
        str | None,
        Flag("how to search: a built-in strategy or a plug-in's (default: the method's)", "NAME"),
    ] = None
    trials: Annotated[
        int | None,
        _COUNT,
        Flag(
            "limit a search to the cost of N passes through the tasks (default: the preset's)", "N"
        ),
    ] = None
    space: Annotated[
        Place | Mapping[str, Any] | None,
        Flag("the search space (default: that of the order or the method)", "NAME|FILE"),
    ] = None
    confirm: Annotated[
        int | Literal["auto"] | None,
        whole_number(0, MAX_FRESH_SEEDS, "auto"),
        Flag(
            "score the winner and its rivals on test with so many fresh seeds; 0 skips it, and "
            "auto adds seeds until each interval is within ± --margin (default: the preset's)",
            "SEEDS|auto",
        ),
    ] = None
    margin: _Margin = None
    max_seeds: Annotated[
        int | None,
        whole_number(3, MAX_FRESH_SEEDS),
        Flag("the most seeds that --confirm auto runs (default: 10)", "N"),
    ] = None
    objective: Annotated[
        str | None,
        one_of(["accuracy", "pareto"]),
        Flag(
            "mean validation accuracy (the default), or learning against forgetting",
            "accuracy|pareto",
        ),
    ] = None
    rank_cost: Annotated[
        float | None,
        number("from 0 up", lambda cost: cost >= 0),
        Flag("the points of accuracy that each unit of total rank costs (default: 0)", "POINTS"),
    ] = None
    shared: Annotated[bool, Flag("find one schedule for the mean of all the orders")] = False
    match: Annotated[
        str | None,
        one_of(["name", "position"]),
        Flag("how a schedule carries over to another order (default: name)", "name|position"),
    ] = None
    keep_share: Annotated[
        float | None,
        number("above 0, up to 1", lambda share: 0 < share <= 1),
        Flag(
            "for relax: the share of its unconstrained accuracy that a task must reach "
            "(default: 0.9)",
            "SHARE",
        ),
    ] = None
    cells: Annotated[
        str | None,
        one_of(["all", "least"]),
        Flag(
            "what stagewise scores: all (the default), or least, which skips the cells that only "
            "the constants' forgetting needs",
            "all|least",
        ),
    ] = None


@dataclass(frozen=True, config=_CONFIG)
class AblateArguments(StudyArguments):
    """The arguments of `ablate`."""

    plan: Annotated[
        Place | Mapping[str, Any],
        Flag(f"a YAML file, or one of: {', '.join(names_in(PLANS))}", "NAME|FILE", name="plan"),
    ]
    _: KW_ONLY
    only: Annotated[
        str | Sequence[str] | None,
        Flag("run only these variants; base is the plan's base run", "LABEL", takes="several"),
    ] = None


@dataclass(frozen=True, config=_CONFIG)
class RunArguments:
    """Which trained model `export`, `predict` and `evaluate` take."""

    run: Annotated[
        str, Flag("a run_id, or best for the winner of the latest study", "RUN", name="RUN")
    ]
    _: KW_ONLY
    results: _Results = None
    study: Annotated[str | None, Flag("with best: the winner of this study", "NAME")] = None
    order: Annotated[int | str | None, Flag("with best: the winner on this order", "N")] = None
    position: Annotated[int | None, Flag("the model after N tasks (default: all)", "N")] = None
    plugins: _Plugins = ()


@dataclass(frozen=True, kw_only=True, config=_CONFIG)
class ExportArguments(RunArguments):
    """The arguments of `export`."""

    to: Annotated[Place, Flag("a new or empty folder", "DIR")]
    merged: Annotated[bool, Flag("write a plain fp32 model that needs no PEFT")] = False
    statistics: Annotated[
        bool, Flag("add the tasks' statistics, which a constraint needs to go on with --after")
    ] = False
    rank: Annotated[
        int | None, _COUNT, Flag("compress the adapter to this rank (default: keep it whole)", "N")
    ] = None


@dataclass(frozen=True, kw_only=True, config=_CONFIG)
class EvaluateArguments(RunArguments):
    """The arguments of `evaluate`."""

    tasks: Annotated[
        str | Sequence[str], Flag("the tasks to score, learned or not", "A,B,C", takes="commas")
    ]
    data: Annotated[
        Place | None, Flag("a benchmark or task folder (default: the run's)", "DIR")
    ] = None
    settings: Annotated[
        Mapping[str, Any],
        Flag(
            "how rows are read and scored, such as test_rows=500 (default: as in the run)",
            "KEY=VALUE",
            name="--set",
            takes="pairs",
        ),
    ] = field(default_factory=dict)
    workers: _Workers = None
    local: _Local = False
    json: _Json = False


@dataclass(frozen=True, config=_CONFIG)
class PredictArguments(RunArguments):
    """The arguments of `predict`."""

    file: Annotated[
        Place, Flag("CSV, TSV, Excel, JSON, JSON Lines or Parquet", "FILE", name="FILE")
    ]
    _: KW_ONLY
    task: Annotated[
        str | None, Flag("whose prompt every row gets (default: the task column)", "NAME")
    ] = None
    column: Annotated[
        str | Sequence[str] | None,
        Flag(
            "a column of the text (default: the task's own, else sentence or text)",
            "NAME",
            takes="repeated",
        ),
    ] = None
    to: Annotated[Place | None, Flag("a new .csv or .jsonl file (default: print CSV)", "FILE")] = (
        None
    )


@dataclass(frozen=True, kw_only=True, config=_CONFIG)
class ListArguments:
    """The arguments of `list`."""

    study: Annotated[str | None, Flag("only this one, with its runs", "STUDY", name="STUDY")] = None
    runs: Annotated[bool, Flag("also the runs of every study")] = False
    results: _Results = None
    json: _Json = False


@dataclass(frozen=True, kw_only=True, config=_CONFIG)
class ShowArguments:
    """The arguments of `show`."""

    name: Annotated[str, Flag("a study, or a run_id or its start", "RUN|STUDY", name="RUN|STUDY")]
    results: _Results = None
    json: _Json = False


@dataclass(frozen=True, kw_only=True, config=_CONFIG)
class RemoveArguments:
    """The arguments of `remove`."""

    study: Annotated[str, Flag("the study to delete", "STUDY", name="STUDY")]
    yes: Annotated[bool, Flag("do not ask")] = False
    dry_run: Annotated[bool, Flag("say what would go, and delete nothing")] = False
    results: _Results = None
    json: _Json = False


@dataclass(frozen=True, kw_only=True, config=_CONFIG)
class CleanArguments:
    """The arguments of `clean`."""

    results: _Results = None
    keep: Annotated[
        Sequence[str], Flag("also keep these run ids and studies", "NAME", takes="several")
    ] = ()
    force: Annotated[bool, Flag("go on although a study has not ended")] = False
    dry_run: Annotated[bool, Flag("say what would be freed, and delete nothing")] = False


@dataclass(frozen=True, kw_only=True, config=_CONFIG)
class AnalyzeArguments:
    """The arguments of `analyze`."""

    location: Annotated[str | None, Flag(_STORE, "RESULTS", name="RESULTS")] = None
    results: Annotated[str | None, Flag("the same as RESULTS", "URI")] = None
    study: Annotated[
        list[str] | None, Flag("only these studies (default: all)", "NAME", takes="several")
    ] = None
    logs: Annotated[
        str | None,
        Flag("first store the authors' all_results.json trees in RESULTS", "DIR", name="--import"),
    ] = None
    compare: Annotated[
        list[str] | None,
        Flag("report on two arms, each STUDY/LABEL or a run id", "ARM", takes="two"),
    ] = None
    arms: Annotated[
        list[str] | None, Flag("up to six arms that the figures follow", "ARM", takes="several")
    ] = None
    margin: _Margin = None
    position: Annotated[
        int | None,
        Flag(
            "with --compare: the stage whose loss change and drift are shown (default: last)", "N"
        ),
    ] = None
    all: Annotated[bool, Flag("print every set-up and its main tables")] = False
    json: _Json = False
    html: Annotated[Path | None, Flag("write the report as one self-contained page", "FILE")] = None
    figures: Annotated[Path | None, Flag("save every figure there", "DIR")] = None
    figure_format: Annotated[
        str | None, one_of(["svg", "pdf"]), Flag("with --figures (default: svg)", "svg|pdf")
    ] = None
    tables: Annotated[Path | None, Flag("save every table there", "DIR")] = None
    table_format: Annotated[
        str | None, one_of(["csv", "md", "tex"]), Flag("with --tables (default: csv)", "csv|md|tex")
    ] = None
