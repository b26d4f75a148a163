"""The settings that a study advises, and the commands that run them."""

from typing import NamedTuple

from olora_ray.analysis.report.commands import train_commands
from olora_ray.analysis.report.naming import telling_settings
from olora_ray.analysis.report.run_settings import spelled_out
from olora_ray.analysis.report.studies import ReportedStudy, Search
from olora_ray.analysis.report.wording import orders_in_words


class Usage(NamedTuple):
    """How to use the advised arm."""

    arm: str
    settings: str
    run_id: str
    """A stored run that has these settings. For a search, it is the one that `best` means."""
    commands: list[str]
    """One command for all orders, or more if their settings differ."""
    is_rebuilt: bool
    """Whether the store lacks the study's own command, so that the inputs had to be inferred."""


def usage(study: ReportedStudy) -> Usage | None:
    """Say how to use the arm that a study advises, if it advises one."""
    if (arm := study.advice.arm) is None:
        return None
    runs = study.runs[(study.runs.arm == arm) & study.runs.whole]
    runs = runs.sort_values(["task_order", "won", "seed"], ascending=[True, False, True])
    run = next(runs.itertuples())
    commands = train_commands(study.results, runs, [run.seed])
    settings = spelled_out(telling_settings(study.results, run.run_id), run.tasks)
    if len(commands) > 1:
        settings += f" (on {orders_in_words([run.task_order])})"
    trials = study.trials.winners if isinstance(study, Search) else runs
    run_id = next(iter(trials.run_id[trials.task_order == run.task_order]), run.run_id)
    return Usage(arm, settings, run_id, commands, not study.results.inputs(run.study))
