"""A task's prompt: what goes before and after a row's text."""

from typing import Any

from jinja2 import TemplateError

from olora_ray.data.tasks import Task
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
        text = tokenizer.apply_chat_template(
            [{"role": "user", "content": mark}],
            tokenize=False,
            add_generation_prompt=True,
            enable_thinking=False,
            date_string="26 Jul 2024",  # Today's date would give new stage ids every day.
        )
        before, after = text.split(mark)
    except (ValueError, TemplateError) as error:
        cause = str(error).partition("!")[0] if tokenizer.chat_template else "it has none"
        raise InputError(
            f"chat_template is true, but the model's template cannot be used: {cause}."
        ) from None
    return before, after
