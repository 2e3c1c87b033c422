"""A JSON schema: what a grammar can enforce of it, and the check of a finished reply."""

import json
import math
from functools import lru_cache

from ..._limits import MOST_SCHEMA_STEPS, MOST_VALIDATION_STEPS
from .budget import Budget
from .merging import merge
from .nodes import read_nodes
from .patterns import PatternError
from .pruning import prune
from .validation import Validator


class Schema:
    """Raises `ValueError`, which begins with `name`, and `Cancelled`."""

    def __init__(self, text: str, name: str = "json_schema") -> None:
        budget = Budget(
            MOST_SCHEMA_STEPS, lambda: ValueError(f"{name} is too complex; simplify it")
        )
        try:
            self._node = read_nodes(text, name, budget)
            values = merge(self._node, budget)
        except RecursionError:
            raise ValueError(f"{name} is nested too deeply; flatten it") from None
        except PatternError as error:
            raise ValueError(f"in {name}, {error}; simplify it") from None
        prune(values, name, budget)
        self.root = values[0]

    def mismatch(self, text: str) -> str | None:
        """Why the JSON text does not fit, or could not be checked. Raises `Cancelled`."""
        budget = Budget(MOST_VALIDATION_STEPS, lambda: ValueError("that is too much work"))
        try:
            value = json.loads(text, parse_float=_finite, parse_constant=_finite)
            fault = Validator(budget).fault(self._node, value)
        except (ValueError, RecursionError) as error:
            return f"it could not be checked ({error})"
        return None if fault is None else str(fault)


@lru_cache(maxsize=4)
def response_schema(text: str) -> Schema:
    """A client tends to send the same one with every request."""
    return Schema(text)


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError("a number is too large")
    return number
