"""Reads the values that people type."""

import json
from typing import Any


def parse_value(text: str) -> Any:
    """Returns the value if the text is JSON, and otherwise the text itself."""
    try:
        return json.loads(text.lower() if text in ("True", "False") else text)
    except (ValueError, RecursionError):
        return text
