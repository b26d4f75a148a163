"""`olora-ray NAME …` is `python -m olora_ray.NAME …`."""

import sys
from collections.abc import Sequence
from importlib import import_module

from olora_ray import __version__
from olora_ray.cli.command import BAD_INPUT, DONE
from olora_ray.utils.errors import quote, suggest

COMMANDS = (
    *("tune", "train", "ablate", "list", "show", "analyze"),
    *("evaluate", "export", "predict", "clean", "remove", "fetch", "doctor"),
)


def main(argv: Sequence[str] | None = None) -> int:
    name, *rest = (sys.argv[1:] if argv is None else argv) or ["--help"]
    if name in COMMANDS:
        return int(import_module(f"olora_ray.{name}").main(rest))
    if name == "--version":
        print(f"olora-ray {__version__}")
    elif name in ("-h", "--help"):
        print("usage: olora-ray COMMAND [--help]\n")
        for command in COMMANDS:
            about = import_module(f"olora_ray.{command}").__doc__ or ""
            print(f"  {command:9}{about.splitlines()[0]}")
    else:
        hint = suggest(name, COMMANDS)
        print(f"error: there is no command {quote(name)}.\n       {hint}", file=sys.stderr)
        return BAD_INPUT
    return DONE


if __name__ == "__main__":
    sys.exit(main())
