"""What several commands print alike."""

import json
import sys
from collections.abc import Mapping
from typing import Any

from olora_ray.studies.study import Study


def print_summary(study: Study) -> None:
    if study.summary:
        print(f"\n{study.summary}", flush=True)


def print_json(record: Mapping[str, Any]) -> None:
    from olora_ray.store.files import FORMAT

    print(json.dumps({"format": FORMAT, **record}, indent=1))


def note(text: str) -> None:
    """Print to standard error, so that standard output can be piped."""
    print(text, file=sys.stderr)
