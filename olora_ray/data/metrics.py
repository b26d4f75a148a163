"""The built-in metrics, which score one answer: exact match, ROUGE-L and token F1."""

import re
import string
from collections import Counter
from functools import cache
from typing import Any

from olora_ray.plugins.registry import metric

_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)
_ARTICLE = re.compile(r"\b(a|an|the)\b")


def normalise(text: str) -> str:
    """Lower-case, remove ASCII punctuation and collapse white space."""
    return " ".join(text.lower().translate(_NO_PUNCTUATION).split())


@metric("exact")
def matches(prediction: str, answer: str) -> bool:
    """Tell whether two texts are equal after `normalise`.

    An answer that is all punctuation, like MNLI's `-` for "no agreed label", matches nothing.
    """
    return normalise(prediction) == normalise(answer) != ""


@metric("rouge_l")
def rouge_l(prediction: str, answer: str) -> float:
    """Return the F-measure of the longest common subsequence of stems, as `rouge-score` does."""
    return float(_rouge().score(answer, prediction)["rougeL"].fmeasure)


@metric("f1")
def token_f1(prediction: str, answer: str) -> float:
    """Return the F-measure of the shared words other than articles, as SQuAD does."""
    said, wanted = (Counter(_ARTICLE.sub(" ", normalise(t)).split()) for t in (prediction, answer))
    if not (said and wanted):
        return float(matches(prediction, answer))
    return 2 * (said & wanted).total() / (said.total() + wanted.total())


@cache
def _rouge() -> Any:
    from rouge_score import rouge_scorer, tokenizers

    # Left to make this tokenizer itself, it would set up the root logger to say so.
    stems = tokenizers.DefaultTokenizer(use_stemmer=True)
    return rouge_scorer.RougeScorer(["rougeL"], tokenizer=stems)


def could_match(start: str, answer: str) -> bool:
    """Tell whether a text that begins with `start` could still match `answer`. False is certain.

    Later tokens can still complete a half-decoded character, move a space or turn a final
    sigma into a medial one, so the comparison is blind to all three.
    """
    return _letters(answer).startswith(_letters(start.rstrip("\ufffd")))


def _letters(text: str) -> str:
    return normalise(text).casefold().replace(" ", "")
