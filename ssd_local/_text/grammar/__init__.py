"""From a JSON schema or a GBNF text to a grammar that llama.cpp can safely be given."""

from functools import lru_cache

from ..._options import Sampling
from .gbnf import Grammar, check_gbnf

__all__ = ["Grammar", "grammar_of"]


def grammar_of(sampling: Sampling) -> Grammar | None:
    """Raises `ValueError` for one that is wrong, or cannot be enforced."""
    if sampling.json_schema is not None:
        return _from_schema(sampling.json_schema)
    return None if sampling.grammar is None else check_gbnf(sampling.grammar)


@lru_cache(maxsize=4)
def _from_schema(schema: str) -> Grammar:
    from .schema import schema_to_gbnf  # which imports llama_cpp

    gbnf = schema_to_gbnf(schema)
    try:
        return check_gbnf(gbnf)
    except ValueError as error:
        raise ValueError(f"json_schema cannot be enforced, because as a {error}") from None
