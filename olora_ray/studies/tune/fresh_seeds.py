"""How many fresh seeds confirm a winner: a given number, or as many as a narrow interval takes."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import count, islice
from typing import Self

import pandas as pd

from olora_ray.analysis.parts import read_parts
from olora_ray.analysis.results import CELL, MARGIN, row_scores_of
from olora_ray.analysis.stats.intervals import estimates, stopping
from olora_ray.analysis.stats.row_luck import TERM, row_luck
from olora_ray.data.orders import Order
from olora_ray.domain.labels import TRANSFERRED, Label
from olora_ray.execution.runner import Runner
from olora_ray.runs.run import RunSummary
from olora_ray.studies.arguments import TuneArguments
from olora_ray.studies.inputs import Inputs
from olora_ray.utils.errors import InputError

AUTO_SEEDS = 3, 10
"""The number of seeds that `--confirm auto` starts with, and the most that it runs by default."""
_FIRST = 1001

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class FreshSeeds:
    """The seeds on which a winner is confirmed. The search has used none of them."""

    seeds: tuple[int, ...] = ()
    """The seeds that are certain to run. With none, nothing is confirmed."""
    spare: tuple[int, ...] = ()
    """Further seeds, added one by one while they can narrow an interval to ±`margin`."""
    margin: float = MARGIN

    @classmethod
    def of(cls, arguments: TuneArguments, inputs: Inputs, orders: Sequence[Order]) -> Self:
        """Choose the seeds from `--confirm`, `--max-seeds` and the preset."""
        asked = arguments.confirm
        if arguments.max_seeds and asked != "auto":
            raise InputError("--max-seeds has no effect without --confirm auto.")
        if asked != 0 and (task := inputs.task_without_test(orders)):
            if asked:
                raise InputError(f"--confirm {asked} scores on test, but {task} has no test rows.")
            log.info("%s has no test rows, so the winner will not be confirmed.", task)
            asked = 0
        if asked == "auto":
            least, most = AUTO_SEEDS[0], arguments.max_seeds or AUTO_SEEDS[1]
        else:
            least = most = inputs.preset.confirm if asked is None else asked
        unused = (seed for seed in count(_FIRST) if seed not in inputs.seeds())
        seeds = tuple(islice(unused, most))
        return cls(seeds[:least], seeds[least:], arguments.margin or MARGIN)

    @property
    def most(self) -> int:
        return len(self.seeds) + len(self.spare)

    def wants_another(
        self, ended: Sequence[RunSummary], runner: Runner, *, has_spare: bool
    ) -> bool:
        """Decide whether `--confirm auto` runs one more seed, and say why."""
        if not self.spare:
            return False
        if any(math.isnan(s.metrics["test"]["average_accuracy"]) for s in ended if not s.error):
            runner.say("More seeds cannot pin a lead, since some earlier tasks have no test rows.")
            return False
        seeds = len({scored.run.seed for scored in ended})
        luck = partial(_luck_of_leads, runner)
        leads = estimates(_leads(ended, runner), ["rival"], "lead", luck=luck)
        found = stopping(leads, self.margin)
        within = f"within ±{self.margin:g} points"
        if wide := ", ".join(leads.rival[~found.is_precise & ~found.needs_rows]):
            step = "Adding one." if has_spare else "That is the cap: --max-seeds raises it."
            runner.say(f"{seeds} fresh seeds do not pin its lead {within}: {wide}. {step}")
            return has_spare
        if stuck := ", ".join(leads.rival[found.needs_rows]):
            runner.say(
                f"After {seeds} fresh seeds, only more test rows could pin its lead {within}: "
                f"{stuck}. More seeds would not."
            )
        else:
            runner.say(f"After {seeds} fresh seeds, every lead of the winner is known {within}.")
        return False


def _leads(ended: Sequence[RunSummary], runner: Runner) -> pd.DataFrame:
    """List the winner's lead over each run of a rival, paired as the report pairs them.

    A rival with the same stages as the winner is left out.
    """
    whole = [scored for scored in ended if not scored.error]
    winners = {(s.run.order, s.run.seed): s for s in whole if s.run.label == Label.WINNER}
    by_seed = {seed: scored for (_, seed), scored in winners.items()}
    leads = []
    for rival in whole:
        run = rival.run
        winner = winners.get((run.order, run.seed)) or by_seed.get(run.seed)
        if winner is None or run.label.startswith(TRANSFERRED):
            continue
        if runner.stage_ids(run) != runner.stage_ids(winner.run):
            own, other = (s.metrics["test"]["average_accuracy"] for s in (winner, rival))
            unit = winner.run.order.tasks[0], run.seed
            leads.append((str(run.label), *unit, own - other, winner.run, run))
    columns = ["rival", "first_task", "seed", "lead", "winner_run", "rival_run"]
    return pd.DataFrame(leads, columns=columns).astype({"lead": float})


def _luck_of_leads(runner: Runner, leads: pd.DataFrame) -> pd.DataFrame:
    """Measure the luck of the test rows in `_leads`, from the answers at the end of each run."""
    terms = []
    for lead in leads.itertuples():
        for run, sign in ((lead.winner_run, 1), (lead.rival_run, -1)):
            planned, end = runner.planner.plan(run), len(run.order)
            tasks = end + len(planned.past.learned)
            terms += [
                (
                    lead.estimate,
                    lead.unit,
                    planned.id_at(end),
                    e.id,
                    sign * lead.share / tasks,
                    e.task,
                )
                for e in planned.evaluations[end]
                if e.split == "test"
            ]
    table = pd.DataFrame(terms, columns=[*TERM, "eval_task"])
    parts = list(table[CELL].agg("-".join, axis=1).unique())
    scores = row_scores_of(read_parts(runner.planner.files, "answers", parts, []))
    return row_luck(table, lambda _: scores)
