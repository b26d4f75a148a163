"""When an answer counts as right: the benchmark's exact match."""

import string

from olora_ray.registry import metric

_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)


def normalise(text: str) -> str:
    """Lower-case, remove ASCII punctuation and collapse white space."""
    return " ".join(text.lower().translate(_NO_PUNCTUATION).split())


@metric("exact")
def matches(prediction: str, answer: str) -> bool:
    """An answer that is all punctuation, like MNLI's `-` for "no agreed label", has no match."""
    return normalise(prediction) == normalise(answer) != ""


def could_match(start: str, answer: str) -> bool:
    """False only if no text that is decoded from more tokens than `start` matches `answer`.

    Later tokens can still complete a half-decoded character, move a space or turn a final
    sigma into a medial one, so the comparison is blind to all three.
    """
    return _letters(answer).startswith(_letters(start.rstrip("\ufffd")))


def _letters(text: str) -> str:
    return normalise(text).casefold().replace(" ", "")
