"""Write a run as one stock PEFT adapter, or as a merged model, with a model card."""

import sys
from collections.abc import Sequence

from olora_ray.cli.command import run
from olora_ray.cli.trained_runs import export
from olora_ray.studies.arguments import ExportArguments


def main(argv: Sequence[str] | None = None) -> int:
    return run("export", __doc__, ExportArguments, export, argv)


if __name__ == "__main__":
    sys.exit(main())
