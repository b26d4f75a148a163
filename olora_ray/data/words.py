"""Split a text in any script into the words that the metrics compare."""

import unicodedata

import regex

# The flag WORD makes \b Unicode's word boundary (UAX 29). In scripts that are written without
# spaces, such as Chinese and Thai, it lies between any two characters.
_WORD = regex.compile(
    r"""
      (?:-\p{Sc}?)? (?:(?<![\w.])\.)? \d+ (?:[.,:/٫٬]\d+)*   # a number, with its sign and point
    | [\p{L}\p{N}] .*? \b
    | (?!`)[\p{S}\#%]                                        # as in C++, x < 1 and 5%
    | (?<=\d\ ?) [-*/] (?=\ ?\d)                             # an operator
    | (?<=[\p{L}\d]) - (?!\S)                                # as in the grade A-
    """,
    regex.WORD | regex.VERBOSE,
)
_MINUS = regex.compile(r"−|(?<!\w)–(?=\d)")
_INNER_PUNCTUATION = regex.compile(r"(?<=\p{L}\p{M}*)\p{P}+|\p{Cf}")
_ALL_BUT_POWERS = regex.compile(r"\P{No}+")  # NFKC would turn 10² into 102.
_ITEM_NUMBER = regex.compile(r"(?<![^\s。])(\d+)(?:[.)]\s|、|\.(?=\p{L}))")
_UNSPACED = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Line_Break=Complex_Context}]")


def folded(text: str) -> str:
    """Remove the differences of letter case and of encoding, such as full-width digits."""
    same: str = _ALL_BUT_POWERS.sub(lambda part: unicodedata.normalize("NFKC", part[0]), text)
    return str(_MINUS.sub("-", same.casefold()))


def words(text: str) -> list[str]:
    """Return a text's words, numbers and symbols. Punctuation counts only if there is no other."""
    text = folded(text)
    return [_INNER_PUNCTUATION.sub("", word) for word in _WORD.findall(text)] or text.split()


def without_numbering(text: str) -> str:
    """Remove the 1., 2., 3. of a numbered list, which any two lists have in common."""
    items: list[regex.Match[str]] = []
    for found in _ITEM_NUMBER.finditer(text):
        if found[1] == str(len(items) + 1) and text[found.end() :].strip():
            items.append(found)
    for item in reversed(items if len(items) > 1 else []):
        text = f"{text[: item.start()]} {text[item.end() :]}"
    return text


def length_in_words(text: str) -> float:
    """Estimate how many words a text has. Without spaces, two characters count as one word."""
    return max(len(text.split()), len(_UNSPACED.findall(text)) / 2)
