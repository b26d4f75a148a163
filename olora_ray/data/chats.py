"""Rows of several turns: which turns a long one can lose, and how a chat template gets them."""

from collections.abc import Sequence

from olora_ray.data.tasks import Turn


def shorter_chats(turns: Sequence[Turn]) -> list[tuple[Turn, ...]]:
    """List the chat without more and more of its oldest exchanges, the whole chat first.

    Each keeps the system's turns, and starts with a turn of the user, as templates demand. The
    last has only the newest question and what follows it.
    """
    questions = [number for number, turn in enumerate(turns) if turn.speaker == "user"]
    shorter = (
        (*(turn for turn in turns[:start] if turn.speaker == "system"), *turns[start:])
        for start in questions
    )
    return list(dict.fromkeys([tuple(turns), *shorter]))


def as_messages(turns: Sequence[Turn], before: str = "", after: str = "") -> list[dict[str, str]]:
    """Return the turns as a chat template takes them, with a frame around the newest question.

    Most templates read a single system message, so the system's adjacent turns become one.
    """
    messages: list[dict[str, str]] = []
    for turn in turns:
        if messages and messages[-1]["role"] == turn.speaker == "system":
            messages[-1]["content"] += f"\n{turn.text}"
        else:
            messages.append({"role": turn.speaker, "content": turn.text})
    question = next((m for m in reversed(messages) if m["role"] == "user"), messages[-1])
    question["content"] = before + question["content"] + after
    return messages
