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
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

from olora_ray.plugins.loading import named_and_installed
from olora_ray.plugins.registry import constraint, method, metric, strategy
from olora_ray.settings.rules import Setting
from olora_ray.studies.arguments import (
    AblateArguments,
    EvaluateArguments,
    ExportArguments,
    PredictArguments,
    TrainArguments,
    TuneArguments,
    checked,
    listed,
)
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
    """Give a function the fields of `arguments` as its parameters, and load their plug-ins."""

    def decorate(work: Callable[[A], R]) -> Callable[P, R]:
        def call(*values: P.args, **keywords: P.kwargs) -> R:
            given: Any = checked(arguments, *values, **keywords)
            with _progress_shown(), named_and_installed(listed(given.plugins)):
                return work(given)

        call.__name__, call.__qualname__, call.__doc__ = work.__name__, work.__name__, work.__doc__
        returns = inspect.signature(work).return_annotation
        signature = inspect.signature(arguments).replace(return_annotation=returns)
        call.__dict__["__signature__"] = signature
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
    """
    from olora_ray.execution.ray.cluster import open_cluster

    with _progress_shown(), open_cluster():
        yield


@contextmanager
def _progress_shown() -> Iterator[None]:
    """Print the `olora_ray` logger's lines, as far as the caller has not set up logging."""
    log = logging.getLogger("olora_ray")
    with ExitStack() as cleanup:
        if not log.hasHandlers():
            log.addHandler(handler := logging.StreamHandler(sys.stdout))
            cleanup.callback(log.removeHandler, handler)
            if log.level == logging.NOTSET:
                log.setLevel(logging.INFO)
                cleanup.callback(log.setLevel, logging.NOTSET)
        yield
