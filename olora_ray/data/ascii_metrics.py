"""The scorers that the benchmarks were published with. They are made for English words alone."""

import re
import string
from collections import Counter
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)
_ARTICLE = re.compile(r"\b(a|an|the)\b")
_LETTER = re.compile("[A-Za-z]")
_MISREAD = re.compile(r"""[^A-Za-z\s.,;:!?'"()&/_-]|-(?![A-Za-z])""")


def can_score(answers: Iterable[str]) -> bool:
    """Tell whether all answers are words of a to z, with no digit, sign or symbol."""
    return all(_LETTER.search(answer) and not _MISREAD.search(answer) for answer in answers)


def normalise(text: str) -> str:
    """Lower-case, remove ASCII punctuation and collapse white space."""
    return " ".join(text.lower().translate(_NO_PUNCTUATION).split())


def matches(prediction: str, answer: str) -> bool:
    """Tell whether two texts are equal after `normalise`.

    An answer that is all punctuation, like MNLI's `-` for "no agreed label", matches nothing.
    """
    return normalise(prediction) == normalise(answer) != ""


def rouge_l(prediction: str, answer: str) -> float:
    """Return the F-measure of the longest common subsequence of stems, as `rouge-score` does."""
    return float(_rouge().score(answer, prediction)["rougeL"].fmeasure)


def token_f1(prediction: str, answer: str) -> float:
    """Return the F-measure of the shared words other than articles, as SQuAD does."""
    said, wanted = (Counter(_ARTICLE.sub(" ", normalise(t)).split()) for t in (prediction, answer))
    if not (said and wanted):
        return float(matches(prediction, answer))
    return 2 * (said & wanted).total() / (said.total() + wanted.total())


SCORERS: dict[str, Callable[[str, str], float]] = {
    "exact": matches,
    "rouge_l": rouge_l,
    "f1": token_f1,
}


@cache
def _rouge() -> Any:
    from rouge_score import rouge_scorer, tokenizers

    # Left to make this tokenizer itself, it would set up the root logger to say so.
    stems = tokenizers.DefaultTokenizer(use_stemmer=True)
    return rouge_scorer.RougeScorer(["rougeL"], tokenizer=stems)
