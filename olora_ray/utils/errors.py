"""The errors that a user is meant to read."""

import difflib
import reprlib
from collections.abc import Iterable

_SHORT = reprlib.Repr()
_SHORT.maxstring = _SHORT.maxother = 80
_SHORT.maxlevel = 2


class InputError(Exception):
    """A flag or file breaks a rule. Commands print it and exit with status 2."""


class StudyError(Exception):
    """The input was sound, but the work could not be done. Commands exit with status 1."""


class NodeError(StudyError):
    """One machine failed at work that another may well do, such as downloading the model."""


def quote(value: object) -> str:
    """Quote a user's value, shortened to fit into a message."""
    return _SHORT.repr(value)


def suggest(word: object, choices: Iterable[str]) -> str:
    """Write a sentence that offers the choice nearest to a misspelt word, or else all choices."""
    known = {choice.casefold(): choice for choice in choices}
    nearest = difflib.get_close_matches(str(word).casefold(), known, n=1, cutoff=0.5)
    if nearest:
        return f"Did you mean {known[nearest[0]]}?"
    return f"Choose from: {', '.join(known.values())}."


def choose(word: str, choices: Iterable[str], what: str, where: str) -> str:
    """Return the choice that `word` names in any letter case, or raise an `InputError`."""
    known = {choice.casefold(): choice for choice in choices}
    if word.casefold() not in known:
        hint = suggest(word, known.values())
        raise InputError(f"{where}: there is no {what} {quote(word)}.\n{hint}")
    return known[word.casefold()]
