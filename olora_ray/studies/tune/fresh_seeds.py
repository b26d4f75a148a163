"""How many fresh seeds confirm a winner: a given number, or as many as a narrow interval takes."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count, islice
from statistics import fmean
from typing import Self

from olora_ray.analysis.results import MARGIN
from olora_ray.analysis.stats.intervals import is_precise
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
    """Further seeds, added one by one while some interval is wider than ±`margin`."""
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
        seeds = len({scored.run.seed for scored in ended})
        leads = _leads(ended, runner)
        wide = [rival for rival, gaps in leads.items() if not is_precise(gaps, self.margin)]
        within = f"within ±{self.margin:g} points"
        if not wide:
            runner.say(f"After {seeds} fresh seeds, every lead of the winner is known {within}.")
            return False
        step = "Adding one." if has_spare else "That is the cap: --max-seeds raises it."
        runner.say(f"{seeds} fresh seeds do not pin its lead {within}: {', '.join(wide)}. {step}")
        return has_spare


def _leads(ended: Sequence[RunSummary], runner: Runner) -> dict[str, list[float]]:
    """List the winner's leads over each rival, paired as the report pairs them.

    A rival with the same stages as the winner is left out.
    """
    whole = [scored for scored in ended if not scored.error]
    winners = {(s.run.order, s.run.seed): s for s in whole if s.run.label == Label.WINNER}
    by_seed = {seed: scored for (_, seed), scored in winners.items()}
    gaps = defaultdict[str, defaultdict[object, list[float]]](lambda: defaultdict(list))
    for rival in whole:
        run = rival.run
        winner = winners.get((run.order, run.seed)) or by_seed.get(run.seed)
        if winner is None or run.label.startswith(TRANSFERRED):
            continue
        if runner.stage_ids(run) != runner.stage_ids(winner.run):
            own, other = (s.metrics["test"]["average_accuracy"] for s in (winner, rival))
            gaps[run.label][winner.run.order.tasks[0], run.seed].append(own - other)
    return {str(label): list(map(fmean, pairs.values())) for label, pairs in gaps.items()}
