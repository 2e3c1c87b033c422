"""Checks a finished reply against the whole of its schema, also what no grammar can enforce."""

import json
import logging
from collections.abc import Iterator
from decimal import Decimal, InvalidOperation
from typing import Any

import regex
from jsonschema import Draft7Validator, Draft202012Validator, ValidationError, validators
from referencing import Registry

_SECONDS_FOR_A_PATTERN = 0.5
_NEW, _OLD = Draft202012Validator.VALIDATORS, Draft7Validator.VALIDATORS

logger = logging.getLogger("ssd_local")
Errors = Iterator[ValidationError]


def mismatch(schema: str, text: str) -> str | None:
    """Both are JSON. Decimals keep `multipleOf: 0.1` exact."""
    try:
        document, value = (json.loads(each, parse_float=Decimal) for each in (schema, text))
        if isinstance(document, dict):
            document.pop("$schema", None)  # which would choose another validator
        # With an empty registry, no reference is ever fetched.
        error = next(_Validator(document, registry=Registry()).iter_errors(value), None)
    except InvalidOperation:
        return "a number's exponent is too large to work with"
    except Exception as failure:  # a keyword that the grammar ignored may hold anything
        return f"it could not be checked ({failure})"
    return None if error is None else f"at {error.json_path}, {error.message[-300:]}"


def _pattern(validator: Any, pattern: str, value: Any, _: Any) -> Errors:
    if isinstance(value, str) and not regex.search(pattern, value, timeout=_SECONDS_FOR_A_PATTERN):
        yield ValidationError(f"{value!r} does not match {pattern!r}")


def _one_of(validator: Any, choices: Any, value: Any, schema: Any) -> Errors:
    """Choices often overlap by oversight, and then no reply at all could fit."""
    if errors := list(_NEW["anyOf"](validator, choices, value, schema)):
        yield from errors
    elif list(_NEW["oneOf"](validator, choices, value, schema)):
        logger.warning("The reply fits several choices of a oneOf, which is taken as anyOf.")


def _items(validator: Any, items: Any, value: Any, schema: Any) -> Errors:
    draft = _OLD if isinstance(items, list) else _NEW
    yield from draft["items"](validator, items, value, schema)


def _exclusive(keyword: str, bound: str) -> Any:
    def check(validator: Any, limit: Any, value: Any, schema: Any) -> Errors:
        if isinstance(limit, bool):  # draft 4
            limit = schema.get(bound) if limit else None
        if limit is not None:
            yield from _NEW[keyword](validator, limit, value, schema)

    return check


# Schemas seldom say which draft they follow, so this one takes the keywords of all.
_Validator: Any = validators.extend(  # type: ignore[no-untyped-call]
    Draft202012Validator,
    {
        "pattern": _pattern,
        "oneOf": _one_of,
        "items": _items,
        "dependencies": _OLD["dependencies"],
        "exclusiveMinimum": _exclusive("exclusiveMinimum", "minimum"),
        "exclusiveMaximum": _exclusive("exclusiveMaximum", "maximum"),
    },
)
