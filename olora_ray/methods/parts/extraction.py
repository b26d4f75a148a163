"""Ask an instruction model for a text's facts, as triples of subject, relation and object."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from olora_ray.backbone.batch import Batch
from olora_ray.backbone.model import Model
from olora_ray.backbone.team import Team
from olora_ray.domain.examples import Examples

Triple = tuple[str, str, str]

# Flan-T5 answers this with "subject, relation, object; …". An example only makes it worse.
_QUESTION = "Sentence: {}\n\nWhat data can be extracted from this sentence?"
_REQUEST = "List the facts in the text, as subject | relation | object.\nText: {}\nFacts:"
_EXAMPLE = (
    "The Rhine rises in Switzerland and flows past Cologne.",
    "Rhine | rises in | Switzerland; Rhine | flows past | Cologne",
)
_AT_ONCE = 16
"""Texts go in batches of this size, so the result does not depend on the number of workers."""
_LONGEST_TEXT = 1000  # characters
_LONGEST_ANSWER = 40  # tokens


class Extracted(NamedTuple):
    """The facts that the model found in one text."""

    triples: list[Triple]
    entities: list[str]
    """Every subject and object that occurs in the text, even from a malformed triple."""
    attempts: int
    """How many triples the model began, valid or not."""


def extract(extractor: Model, team: Team, texts: Sequence[str]) -> list[Extracted]:
    """Extract the facts of each text. Every worker of the team calls this together."""
    batches = [tuple(texts[start : start + _AT_ONCE]) for start in range(0, len(texts), _AT_ONCE)]
    own = {batch: _answers(extractor, batch) for batch in batches[team.rank :: team.size]}
    done = {batch: answers for part in team.gather(own) for batch, answers in part.items()}
    return [parse(*pair) for batch in batches for pair in zip(batch, done[batch], strict=True)]


def parse(text: str, answer: str) -> Extracted:
    """Read the model's `answer` about `text`.

    A triple is valid if it has three parts, and its subject and object differ and both occur in the
    text.
    """
    lines = [line for line in answer.replace("\n", ";").split(";") if line.strip()]
    attempts = [list(map(_plain, _parts(line))) for line in lines]
    passage = f" {_plain(text)} "
    ends = (part for parts in attempts for part in parts[::2])
    entities = list(dict.fromkeys(end for end in ends if end and f" {end} " in passage))
    triples = [
        (parts[0], parts[1], parts[2])
        for parts in attempts
        if len(parts) == 3 and parts[1] and len({*parts[::2]}.intersection(entities)) == 2
    ]
    return Extracted(triples, entities, max(len(attempts), 1))


@lru_cache(maxsize=4096)
def _answers(extractor: Model, texts: tuple[str, ...]) -> list[str]:
    sources = [np.array(_request(extractor, text[:_LONGEST_TEXT]), np.int32) for text in texts]
    batch = Batch.of(Examples.of(sources, sources), np.arange(len(texts)), extractor.device)
    with extractor.inference():
        return list(
            map(extractor.text, extractor.generate(extractor.encode(batch), _LONGEST_ANSWER))
        )


def _request(extractor: Model, text: str) -> list[int]:
    tokenizer = extractor.tokenizer
    if not tokenizer.chat_template:
        return list(tokenizer(_QUESTION.format(text)).input_ids)
    turns = _REQUEST.format(_EXAMPLE[0]), _EXAMPLE[1], _REQUEST.format(text)
    pairs = zip(("user", "assistant", "user"), turns, strict=True)
    chat = [{"role": role, "content": content} for role, content in pairs]
    return list(tokenizer.apply_chat_template(chat, add_generation_prompt=True)["input_ids"])


def _parts(line: str) -> list[str]:
    """Split a triple at its bars, or else at its first two commas."""
    return line.split("|") if "|" in line else line.split(", ", 2)


def _plain(text: str) -> str:
    return " ".join("".join(c if c.isalnum() else " " for c in text.casefold()).split())
