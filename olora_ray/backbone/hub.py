"""What a failed download of a model means."""

from collections.abc import Iterator
from contextlib import contextmanager

from huggingface_hub.errors import GatedRepoError, RepositoryNotFoundError
from huggingface_hub.utils import httpx

from olora_ray.utils.errors import NodeError, StudyError
from olora_ray.utils.text import first_line

LOGGING_IN = (
    "If the model is gated or private, get access to it on the Hub, and set HF_TOKEN to your "
    "token where you run the command."
)


def was_denied(error: BaseException) -> bool:
    """Say whether the Hub has refused access. transformers wraps that error in its own."""
    denials = GatedRepoError, RepositoryNotFoundError
    return isinstance(error, denials) or isinstance(error.__cause__, denials)


@contextmanager
def reading(model: str) -> Iterator[None]:
    """Tell a refusal, which every node would get, from a fault of this node's disk or network."""
    try:
        yield
    except (OSError, httpx.HTTPError) as error:  # The Hub's client has already tried again.
        if was_denied(error):
            raise StudyError(f"the Hub refuses a worker {model}.\n{LOGGING_IN}") from error
        raise NodeError(f"{model} cannot be read: {first_line(error)}.") from error
