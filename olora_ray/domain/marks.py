"""The marks on numbers that are no findings, since their data or their model is a stand-in."""

from collections.abc import Iterable

from olora_ray.domain.stage import DEMO_MODELS

GENERATED, TOY = "generated data", "toy model"
SENTENCES = {
    GENERATED: "These runs used generated stand-in tasks: their numbers say nothing about real "
    "data.",
    TOY: "These runs used a toy model that was never pretrained: their numbers are not findings.",
}


def mark_of(data_sources: Iterable[str], models: Iterable[object]) -> str:
    """Return the mark that runs on these sources and models need, or an empty text."""
    if "generated" in set(data_sources):
        return GENERATED
    return TOY if any(model in DEMO_MODELS for model in models) else ""


def in_brackets(mark: str) -> str:
    return f" ({mark})" if mark else ""
