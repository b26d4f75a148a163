"""How many fresh seeds confirm a winner: a given number, or as many as a narrow interval takes."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count, islice
from statistics import fmean

from olora_ray.analysis.results import MARGIN
from olora_ray.analysis.stats.intervals import is_precise
from olora_ray.domain.labels import TRANSFERRED, Label
from olora_ray.execution.runner import Runner
from olora_ray.runs.run import Run, RunSummary

AUTO_SEEDS = 3, 10
"""With how many `--confirm auto` starts, and its cap by default."""
_FIRST = 1001


@dataclass(frozen=True)
class FreshSeeds:
    """Seeds that the search has not used."""

    seeds: tuple[int, ...] = ()
    """Those that are certain to run. With none, nothing is confirmed."""
    spare: tuple[int, ...] = ()
    """Added one by one while an interval is wider than `margin` to each side."""
    margin: float = MARGIN

    @classmethod
    def of(cls, least: int, most: int, margin: float | None, used: Sequence[int]) -> "FreshSeeds":
        seeds = tuple(islice((seed for seed in count(_FIRST) if seed not in used), most))
        return cls(seeds[:least], seeds[least:], margin or MARGIN)

    @property
    def most(self) -> int:
        return len(self.seeds) + len(self.spare)

    def replay(self, runner: Runner, runs_on: Callable[[int], list[Run]]) -> Iterator[RunSummary]:
        """Seed by seed, so that there are whole pairs if time runs out."""
        ended, spare = list[RunSummary](), list(self.spare)
        runs = [run for seed in self.seeds for run in runs_on(seed)]
        while runs:
            runner.expect(runs)
            for scored in map(RunSummary.of, runner.complete(runs)):
                ended.append(scored)
                yield scored
            if not self.spare:
                return
            seeds, leads = len({scored.run.seed for scored in ended}), _leads(ended, runner)
            wide = [rival for rival, gaps in leads.items() if not is_precise(gaps, self.margin)]
            within = f"within ±{self.margin:g} points"
            if not wide:
                runner.say(
                    f"After {seeds} fresh seeds, every lead of the winner is known {within}."
                )
            else:
                step = "Adding one." if spare else "That is the cap: --max-seeds raises it."
                rivals = ", ".join(wide)
                runner.say(f"{seeds} fresh seeds do not pin its lead {within}: {rivals}. {step}")
            runs = runs_on(spare.pop(0)) if wide and spare else []


def _leads(ended: Sequence[RunSummary], runner: Runner) -> dict[str, list[float]]:
    """By rival, paired as the report pairs them. One that is the winner itself is left out."""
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
