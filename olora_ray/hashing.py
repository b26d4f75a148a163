"""Names and seeds that depend on content alone."""

import hashlib
import json


def digest(*parts: object) -> str:
    """A stable 80-bit name for JSON-like values."""
    text = json.dumps(parts, sort_keys=True, allow_nan=False)
    return hashlib.sha256(text.encode()).hexdigest()[:20]


def seed_of(*parts: object) -> int:
    """A seed that depends on `parts` alone, never on what the process did before."""
    return int(digest(*parts)[:15], 16)
