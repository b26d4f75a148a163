"""A task's prompt: what goes before and after a row's text."""

from collections.abc import Sequence
from typing import Any

from jinja2 import TemplateError

from olora_ray.data.chats import as_messages
from olora_ray.data.tasks import Task, Turn
from olora_ray.utils.errors import InputError

END = "\nAnswer:"

Frame = tuple[str, str]
"""The text before a row's text, and the text after it."""


def prompt(task: Task, text: str, name_dataset: bool = True, chat: Frame | None = None) -> str:
    """Return a row's text inside its task's prompt."""
    return text.join(frame_of(task, name_dataset, chat))


def frame_of(task: Task, name_dataset: bool, chat: Frame | None = None) -> Frame:
    """Return the two parts of a task's prompt.

    In a `chat`, the prompt is the user's turn, and the start of the assistant's replaces "Answer:".
    """
    if task.frame:
        before, after = task.frame
    else:
        names = [f"Task:{task.family}", f"Dataset:{task.shown_as or task.name}"]
        lines = names if name_dataset and task.named else []
        if task.instruction:
            lines.append(task.instruction)
        if task.options and task.lists_options:
            lines.append(f"Option: {', '.join(task.options)} ")
        before, after = "\n".join([*lines, ""]), "" if chat else END
    return (chat[0] + before, after.rstrip() + chat[1]) if chat else (before, after)


def chat_frame(tokenizer: Any) -> Frame:
    """Return what the model's chat template puts around one turn of the user."""
    mark = "[the prompt]"
    try:
        before, after = _templated(tokenizer, [{"role": "user", "content": mark}]).split(mark)
    except (ValueError, TemplateError) as error:
        cause = str(error).partition("!")[0] if tokenizer.chat_template else "it has none"
        raise InputError(
            f"chat_template is true, but the model's template cannot be used: {cause}."
        ) from None
    return before, after


def in_roles(
    task: Task, turns: Sequence[Turn], name_dataset: bool, tokenizer: Any
) -> tuple[str, str, str]:
    """Put a chat into the model's template. Returns the text before, of and after its turns.

    A template that refuses a turn or leaves one out is refused.
    """
    messages = as_messages(turns, *frame_of(task, name_dataset, chat=("", "")))
    places = [(0, 0)]
    try:
        text = _templated(tokenizer, messages)
        for message in messages:
            content = message["content"].strip()
            if message["role"] == "assistant":  # Templates rightly drop earlier reasoning.
                content = content.rpartition("</think>")[2].strip()
            if (start := text.find(content, places[-1][1])) < 0:
                raise TemplateError(f"it leaves out the turn of the {message['role']}")
            places.append((start, start + len(content)))
    except TemplateError as error:
        raise InputError(
            f"{task.name}: the model's chat template cannot take the roles "
            f"{', '.join(dict.fromkeys(m['role'] for m in messages))}: {str(error).rstrip('.')}.\n"
            "Take another model, or write `turns: joined` in the task's file, which makes each "
            "chat one turn of the user."
        ) from None
    start, end = places[1][0], places[-1][1]
    return text[:start], text[start:end], text[end:]


def _templated(tokenizer: Any, messages: list[dict[str, str]]) -> str:
    text: str = tokenizer.apply_chat_template(
        messages,
        tokenize=False,
        add_generation_prompt=True,
        enable_thinking=False,
        date_string="26 Jul 2024",  # Today's date would give new stage ids every day.
    )
    return text
