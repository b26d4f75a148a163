"""olora-ray from Python: what the commands do, and the decorators of a plug-in.

    from olora_ray import api

    study = api.tune(tasks=["dbpedia", "amazon"], preset="demo")
    study.best.settings, study.results.metrics

Keywords are the commands' flags with underscores. `settings={...}` stands for `--set`, and
`plugins=[...]` for `--plugin`. Importing this loads neither torch nor Ray.
"""

import inspect
import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, ParamSpec, TypeVar

from olora_ray.data import metrics as _built_in_metrics  # noqa: F401 (They register first.)
from olora_ray.plugins.registry import constraint, method, metric, strategy
from olora_ray.settings.rules import Setting
from olora_ray.studies.arguments import (
    AblateArguments,
    EvaluateArguments,
    ExportArguments,
    PredictArguments,
    TrainArguments,
    TuneArguments,
)
from olora_ray.studies.keywords import checked, flags_of
from olora_ray.studies.study import Best, Study
from olora_ray.trained.outputs import Export, Predictions
from olora_ray.utils.errors import InputError, StudyError

if TYPE_CHECKING:
    import pandas as pd

__all__ = [
    "Best",
    "Export",
    "InputError",
    "Predictions",
    "Setting",
    "Study",
    "StudyError",
    "ablate",
    "cluster",
    "constraint",
    "evaluate",
    "export",
    "method",
    "metric",
    "predict",
    "strategy",
    "train",
    "tune",
]

P = ParamSpec("P")
A = TypeVar("A")
R = TypeVar("R")


def _takes(arguments: Callable[P, A]) -> Callable[[Callable[[A], R]], Callable[P, R]]:
    """Turn a function of one checked object into one that takes its fields as keywords."""
    signature = inspect.signature(arguments)
    printing_only = [name for name, flag in flags_of(arguments).items() if not flag.is_keyword]
    keywords = [one for one in signature.parameters.values() if one.name not in printing_only]

    def decorate(work: Callable[[A], R]) -> Callable[P, R]:
        def call(*values: P.args, **named: P.kwargs) -> R:
            for name in named.keys() & set(printing_only):
                raise InputError(f"there is no keyword {name}: only the command prints.")
            given = checked(arguments, *values, **named)
            with _progress_shown():
                return work(given)

        call.__name__, call.__qualname__, call.__doc__ = work.__name__, work.__name__, work.__doc__
        returns = inspect.signature(work).return_annotation
        call.__dict__["__signature__"] = inspect.Signature(keywords, return_annotation=returns)
        return call

    return decorate


@_takes(TrainArguments)
def train(arguments: TrainArguments) -> Study:
    """Train one schedule through a stream of tasks, and score it on validation and test."""
    from olora_ray.studies.train import train

    return train(arguments)


@_takes(TuneArguments)
def tune(arguments: TuneArguments) -> Study:
    """Search the per-task settings that keep the most of every task, and confirm the winner.

    `space` is a shipped name, a file, or what such a file holds.
    """
    from olora_ray.studies.tune.command import tune

    return tune(arguments)


@_takes(AblateArguments)
def ablate(arguments: AblateArguments) -> Study:
    """Run a planned set of paired comparisons.

    `plan` is a shipped name, a file, or what such a file holds.
    """
    from olora_ray.studies.ablate.command import ablate

    return ablate(arguments)


@_takes(ExportArguments)
def export(arguments: ExportArguments) -> Export:
    """Write a run as one stock PEFT adapter, or as a merged model, with a model card."""
    from olora_ray.trained.export import export

    return export(arguments)


@_takes(PredictArguments)
def predict(arguments: PredictArguments) -> Predictions:
    """Answer a file of new rows with a trained run."""
    from olora_ray.trained.predict import predict

    return predict(arguments)


@_takes(EvaluateArguments)
def evaluate(arguments: EvaluateArguments) -> "pd.DataFrame":
    """Score a stored run on any tasks. Returns the rows that it adds to the `scores` table."""
    from olora_ray.trained.evaluate import evaluate

    return evaluate(arguments)


@contextmanager
def cluster() -> Iterator[None]:
    """Keep Ray and the workers, with their model loaded, between the calls inside this block.

    The first call that trains lays out the groups. Only `groups=` or `workers=` starts others.
    Calls with `local=True` keep their model loaded too.
    """
    from olora_ray.execution.opening import shared_backends

    with _progress_shown(), shared_backends():
        yield


@contextmanager
def _progress_shown() -> Iterator[None]:
    """Print the `olora_ray` logger's lines, unless the caller has set up logging."""
    log = logging.getLogger("olora_ray")
    with ExitStack() as cleanup:
        if not log.hasHandlers():
            log.addHandler(handler := logging.StreamHandler(sys.stdout))
            cleanup.callback(log.removeHandler, handler)
            if log.level == logging.NOTSET:
                log.setLevel(logging.INFO)
                cleanup.callback(log.setLevel, logging.NOTSET)
        yield
