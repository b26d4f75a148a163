"""Refuse settings that a run's model or method cannot carry out."""

from typing import TYPE_CHECKING

from olora_ray.domain.examples import Examples
from olora_ray.methods import method_class
from olora_ray.runs.settings import Settings
from olora_ray.utils.errors import InputError, quote

if TYPE_CHECKING:
    from olora_ray.runs.models import ModelInfo


def check_model(settings: Settings, model: "ModelInfo", earlier: int = 0) -> None:
    """Refuse what the model cannot do, after so many `earlier` stages."""
    if settings.gradient_checkpointing and not model.skeleton.supports_gradient_checkpointing:
        raise InputError(f"gradient_checkpointing is true, but {model.name} has none.")
    check_chat_template(settings, model)
    longest = longest_input(settings, model, earlier)
    if model.most_tokens and longest > model.most_tokens:
        raise InputError(
            f"max_source_tokens is {settings.max_source_tokens}, so a row can take {longest} "
            f"tokens in all, but {model.name} reads at most {model.most_tokens}.\n"
            + _how_to_shorten(settings, longest, model.most_tokens)
        )
    name = "max_source_tokens" if settings.has_long_answers else "max_target_tokens"
    answer = max(getattr(settings, name), settings.max_target_tokens)
    if (most := model.most_answer_tokens) and answer > most:
        name = name if getattr(settings, name) == answer else "max_target_tokens"
        raise InputError(
            f"{name} is {answer}, but {model.name} writes at most {most} tokens.\n"
            f"Use --set {name}={most}."
        )
    if "target_modules" in settings.unused:
        # Counting its entries refuses a model that lacks the layers that the method builds on.
        method_class(settings.method).stored_entries(model.skeleton, settings.stage(1))


def check_chat_template(settings: Settings, model: "ModelInfo") -> None:
    if settings.chat_template and not model.is_decoder_only:
        raise InputError(f"chat_template is true, but {model.name} is no decoder-only model.")


def check_tokens(task: str, examples: Examples, model: "ModelInfo") -> None:
    """Refuse rows with a token that was added to the tokenizer, and not to the model.

    Many sound models have such a token, and never meet it. So the rows decide, not the tokenizer.
    """
    reads = getattr(model.skeleton.get_input_embeddings(), "num_embeddings", None)
    writes = getattr(model.skeleton.get_output_embeddings(), "out_features", None)
    answers = *examples.targets, *examples.option_tokens
    for rows, size in ((examples.sources, reads), (answers, writes)):
        token = max((int(row.max(initial=0)) for row in rows), default=0)
        if size and token >= size:
            raise InputError(
                f"{task} has the token {quote(model.tokenizer.convert_ids_to_tokens(token))}, "
                f"number {token:,}, but {model.name} has embeddings for only {size:,}.\n"
                "Take it out of the rows or the chat template, or save the tokenizer that the "
                "model was trained with into its folder."
            )


def check_takes_adapter(settings: Settings) -> None:
    if not settings.method_spec.stacks_adapters:
        raise InputError(
            f"--init-adapter is a frozen earlier adapter, which {settings.method} does not "
            "have.\nTo start any method from a task, use --set prelude=TASK."
        )


def lost_sharding(settings: Settings) -> str | None:
    """Return a warning if the run asks ZeRO to save memory, but an optimizer turns ZeRO off."""
    from olora_ray.methods.parts.optimizers import OPTIMIZERS

    if not (settings.offload or settings.execution().shards_model):
        return None
    whole = [name for name in settings.optimizer if name and not OPTIMIZERS[name].can_shard]
    if not whole:
        return None
    asked = "offload=true" if settings.offload else "zero_stage=3"
    return (
        f"optimizer={whole[0]} needs each matrix whole, so its stages train as under zero_stage=0, "
        f"and {asked} saves no memory there.\nUse --set optimizer=adamw or sgd to keep it."
    )


def _how_to_shorten(settings: Settings, longest: int, most: int) -> str:
    """Offer the longest prompts that fit, or name the other settings if there is no room left."""
    rows = 1 + settings.demonstrations if settings.shows_rows else 1
    room = settings.max_source_tokens + (most - longest) // rows
    if room > 0:
        return f"Use --set max_source_tokens={room}."
    return "Lower it, and also max_target_tokens, prompt_length or demonstrations."


def longest_input(settings: Settings, model: "ModelInfo", earlier: int = 0) -> int:
    """Count the most positions that one row can take in the model."""
    stages = earlier + len(settings.rank) + (1 if settings.prelude else 0)
    soft_prompts = method_class(settings.method).prompt_tokens(settings.stage(1), stages)
    longest: int = settings.max_source_tokens + soft_prompts
    if model.is_decoder_only:
        longest += (
            settings.max_source_tokens if settings.has_long_answers else settings.max_target_tokens
        )
    if settings.shows_rows:
        longest *= 1 + settings.demonstrations
    return longest
