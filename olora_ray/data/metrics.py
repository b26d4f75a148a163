"""The built-in metrics, which score one answer in any script: exact match, ROUGE-L and token F1."""

import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

from olora_ray.data import ascii_metrics
from olora_ray.data.words import without_numbering, words
from olora_ray.domain.evaluation import Metric
from olora_ray.plugins.registry import METRICS, metric

_ARTICLES = ("a", "an", "the")


def scorer_of(used: Metric) -> Callable[[str, str], float]:
    """Return the function that scores a prediction against one answer."""
    if not used.unicode and used.name in ascii_metrics.SCORERS:
        return ascii_metrics.SCORERS[used.name]
    return partial(METRICS[used.name].score, **dict(used.settings))


def score_of(used: Metric, prediction: str, answers: Sequence[str]) -> float:
    """Return the prediction's best score against any of the right answers."""
    score = scorer_of(used)
    values = [float(score(prediction, answer)) for answer in answers]
    for value in values:
        if not 0 <= value <= 1:
            raise ValueError(f"metric {used.name} gave {value}, but a score runs from 0 to 1")
    return max(values)


def most_common_score(used: Metric, answers_by_row: Sequence[Sequence[str]]) -> float:
    """Return the mean score, from 0 to 1, of giving the rows' most common answer to all of them."""
    [(usual, _)] = Counter(answers[0] for answers in answers_by_row).most_common(1)
    rows = Counter(map(tuple, answers_by_row))
    return sum(n * score_of(used, usual, answers) for answers, n in rows.items()) / rows.total()


def normalise(text: str, unicode: bool = True) -> str:
    """Return what exact match compares of a text."""
    return " ".join(words(text)) if unicode else ascii_metrics.normalise(text)


@metric("exact")
def matches(prediction: str, answer: str) -> bool:
    """Tell whether two texts have the same words, numbers and symbols."""
    return words(prediction) == words(answer) != []


@metric("rouge_l")
def rouge_l(prediction: str, answer: str) -> float:
    """Return the F-measure of the longest common subsequence of words. English ones are stemmed."""
    return float(_rouge().score(answer, prediction)["rougeL"].fmeasure)


@metric("f1")
def token_f1(prediction: str, answer: str) -> float:
    """Return the F-measure of the shared words other than English articles."""
    said, wanted = (
        Counter(word for word in words(without_numbering(text)) if word not in _ARTICLES)
        for text in (prediction, answer)
    )
    if not (said and wanted):
        return float(matches(prediction, answer))
    return 2 * (said & wanted).total() / (said.total() + wanted.total())


class _Stems:
    """A tokenizer for `rouge-score`, whose own would drop all but a to z and digits."""

    def __init__(self) -> None:
        from rouge_score.tokenizers import DefaultTokenizer

        self._english = DefaultTokenizer(use_stemmer=True)

    def tokenize(self, text: str) -> list[str]:
        return [
            self._english.tokenize(word)[0] if word.isascii() and word.isalpha() else word
            for word in words(without_numbering(text))
        ]


@cache
def _rouge() -> Any:
    from rouge_score.rouge_scorer import RougeScorer

    return RougeScorer(["rougeL"], tokenizer=_Stems())


def could_match(start: str, answer: str) -> bool:
    """Tell whether a text that begins with `start` could still match `answer`. False is certain.

    Later tokens can still complete a half-decoded character, add an accent or decide whether a
    dash is a sign. So only bare letters and digits are compared, which serves both scorers.
    """
    return _letters(answer).startswith(_letters(start))


def _letters(text: str) -> str:
    apart = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", text).casefold())
    return "".join(filter(str.isalnum, apart))
