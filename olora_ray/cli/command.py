"""Parse a command line, do the work, and turn what happens into an exit status."""

import atexit
import gc
import io
import logging
import os
import sys
import textwrap
from collections.abc import Callable, Sequence
from typing import TypeVar

from olora_ray.cli.flags import parse_arguments
from olora_ray.utils.errors import InputError, StudyError

A = TypeVar("A")

DONE, FAILED, BAD_INPUT, INTERRUPTED = 0, 1, 2, 130
_OBJECTS_BETWEEN_COLLECTIONS = 100_000


def run(
    name: str,
    description: str | None,
    arguments: type[A],
    work: Callable[[A], None],
    argv: Sequence[str] | None,
    *,
    rows_on_stdout: bool = False,
) -> int:
    """Run one command, and return its exit status.

    Args:
        arguments: the class from which its flags derive, and which `work` is called with.
        rows_on_stdout: send messages to standard error, so that the rows can be piped.
    """
    if isinstance(sys.stdout, io.TextIOWrapper):  # Not every locale has a λ.
        sys.stdout.reconfigure(errors="backslashreplace")
    log = logging.getLogger("olora_ray")
    handler = logging.StreamHandler(sys.stderr if rows_on_stdout else sys.stdout)
    log.addHandler(handler)  # It flushes every line, as a job log needs.
    log.setLevel(logging.INFO)
    log.propagate = False
    # Looking for garbage takes a quarter of the time of importing torch, and most of the exit's.
    thresholds = gc.get_threshold()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    try:
        work(parse_arguments(name, description, arguments, argv))
    except (InputError, StudyError) as error:
        print("error:", textwrap.indent(str(error), " " * 7).lstrip(), file=sys.stderr)
        return BAD_INPUT if isinstance(error, InputError) else FAILED
    except BrokenPipeError:  # The reader has had enough, as `head` does.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return FAILED
    except OSError as error:  # A full disk, or a bucket that is out of reach.
        print(f"error: {error}\n       Once that is mended, run the same command.", file=sys.stderr)
        return FAILED
    except KeyboardInterrupt:
        print("\nInterrupted. The same command goes on from here.", file=sys.stderr)
        return INTERRUPTED
    finally:
        log.removeHandler(handler)
        log.propagate = True
        gc.set_threshold(*thresholds)
        atexit.register(gc.freeze)
    return DONE
