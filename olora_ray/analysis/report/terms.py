"""The terms that the page explains, each where it first appears."""

import re
from typing import NamedTuple


class Term(NamedTuple):
    """A word that a newcomer may not know."""

    name: str
    meaning: str
    pattern: str = ""
    """What counts as a use of it. By default it is its name, also in the plural."""

    def find(self, text: str) -> re.Match[str] | None:
        pattern = self.pattern or f"{re.escape(self.name)}s?"
        return re.search(rf"(?<![\w-])(?:{pattern})(?![\w-])", text, re.IGNORECASE)

    @property
    def anchor(self) -> str:
        return f"term-{TERMS.index(self) + 1}"


TERMS = [
    Term("average accuracy", "the mean accuracy over all tasks at the end", "average( accuracy)?"),
    Term("forgetting", "how far the earlier tasks' accuracy has fallen by the end"),
    Term("learning", "the mean accuracy on each task just after it was trained"),
    Term("backward transfer", "an earlier task's accuracy at the end, minus that just after it"),
    Term("forward transfer", "what the earlier tasks add to a task before it is trained"),
    Term("point", "one percent of accuracy", "points"),
    Term("arm", "one choice of settings, run on one or more seeds"),
    Term("seed", "one repetition, with its own random start and sequence of rows"),
    Term("order", "a sequence in which the tasks are learned"),
    Term("validation", "rows held out of training, on which settings are chosen"),
    Term("test", "rows that choose nothing, and so can check a choice"),
    Term("95% interval", "a range that holds the true difference 19 times in 20", "intervals?"),
    Term("level", "not shown to differ, which does not prove them equal"),
    Term("no constraint", "each task gets a new adapter, and nothing protects the earlier tasks"),
    Term("constraint", "a penalty that protects the earlier tasks", "(?<!no )constraints?"),
    Term("adapter", "the few weights that a task adds to the model"),
    Term("O-LoRA", "keeps a new adapter orthogonal to the earlier ones", "O-LoRA|olora"),
    Term("kfac", "penalises how far a new adapter moves the earlier tasks' predictions"),
    Term("nullspace", "keeps a new adapter out of the directions of the earlier tasks' inputs"),
    Term("InfLoRA", "fixes a new adapter's inputs to directions that the earlier tasks left free"),
    Term("N-LoRA", "keeps each adapter's update sparse, so that tasks change different weights"),
    Term("ELLA", "penalises changes to the weights that the earlier tasks changed"),
    Term("CLoRA", "keeps every adapter out of one fixed, random set of directions"),
    Term("norm-matched", "a control with no penalty, whose updates get another run's size"),
    Term("squared", "the penalty sums squares, and not absolute values", "squared"),
    Term("on B", "the penalty acts on the adapter's output side, and not on its input side"),
    Term("λ1", "the weight of the penalty that protects the earlier tasks"),
    Term("λ2", "the weight of a penalty on the new adapter's size"),
    Term("rank", "the size of each new adapter", r"rank(?! correlation)"),
    Term("energy", "the share of the earlier tasks' inputs that is protected"),
    Term("statistics", "summaries of an earlier task's activations, kept in place of its rows"),
    Term("schedule", "a value of each setting for each task"),
    Term("winner", "the schedule that a search chose"),
    Term("constant", "a schedule with the same values for all tasks"),
    Term("published schedule", "the values that the method's paper gives"),
    Term("trial", "one schedule that a search tried"),
    Term("confirmation", "running the winner and its rivals again on fresh seeds, scored on test"),
    Term("ablation", "a study that runs variants of one set of settings on the same seeds"),
    Term("trend", "the change along a line through a setting's values, from first to last"),
    Term("stage", "the training of one task. Runs that start alike share their stages"),
    Term("pruned", "stopped early, because it was behind"),
    Term("siblings", "stages that start from the same weights, and differ in one setting"),
    Term("twins", "runs on the same order and seed that differ in one setting"),
    Term("most common answer", "the accuracy of always giving a task's most frequent answer"),
]


class Glossary:
    """Follows a page from top to bottom, and hands out each term once."""

    def __init__(self) -> None:
        self._unexplained = list(TERMS)

    def new_in(self, *texts: str) -> list[Term]:
        """Return the terms that these texts are the first to use, and those that explain them."""
        found: list[Term] = []
        text = "\n".join(texts)
        while new := [term for term in self._unexplained if term.find(text)]:
            found += new
            self._unexplained = [term for term in self._unexplained if term not in new]
            text = "\n".join(term.meaning for term in new)
        return sorted(found, key=TERMS.index)
