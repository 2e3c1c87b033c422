import ctypes
from collections.abc import Callable
from functools import cached_property, lru_cache

from ..._native import core


class GrammarCompiler:
    """For one vocabulary. A client tends to send the same schema or tools with every request."""

    def __init__(self, vocabulary: core.Vocabulary) -> None:
        self._vocabulary = vocabulary

    def compile(self, lark: str, forces_tokens: bool) -> core.Grammar:
        """Raises `ValueError` with llguidance's complaint."""
        return self._cached(lark, forces_tokens)

    @cached_property
    def _cached(self) -> Callable[[str, bool], core.Grammar]:
        from llguidance import _lib

        library = ctypes.CDLL(_lib.__file__)

        def address_of(name: str) -> int:
            return ctypes.cast(library[name], ctypes.c_void_p).value or 0

        return lru_cache(maxsize=4)(core.GrammarCompiler(self._vocabulary, address_of).compile)
