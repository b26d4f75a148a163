"""Parse a command line, do the work, and turn what happens into an exit status."""

import argparse
import atexit
import gc
import io
import logging
import os
import sys
import textwrap
from collections.abc import Callable, Sequence
from typing import NoReturn

from olora_ray.utils.errors import InputError, StudyError, suggest

DONE, FAILED, BAD_INPUT, INTERRUPTED = 0, 1, 2, 130
_OBJECTS_BETWEEN_COLLECTIONS = 100_000


class Parser(argparse.ArgumentParser):
    """An argument parser whose errors are `InputError`s that suggest the nearest flag."""

    def __init__(self, name: str, description: str | None) -> None:
        # Abbreviations would stop working whenever a flag is added.
        super().__init__(f"olora-ray {name}", description=description, allow_abbrev=False)

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}\nSee `{self.prog} --help`.")

    def parse(self, argv: Sequence[str] | None) -> argparse.Namespace:
        arguments, unknown = self.parse_known_args(argv)
        if unknown and unknown[0].startswith("--"):
            flag = unknown[0].partition("=")[0]
            hint = suggest(flag, self._option_string_actions)
            raise InputError(f"there is no flag {flag}.\n{hint}")
        if unknown:
            self.error(f"{unknown[0]} belongs to no flag.")
        return arguments


def run(
    parser: Parser,
    argv: Sequence[str] | None,
    work: Callable[[argparse.Namespace], None],
    *,
    rows_on_stdout: bool = False,
) -> int:
    """With `rows_on_stdout`, messages go to standard error, so that the rows can be piped."""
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
        work(parser.parse(argv))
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
