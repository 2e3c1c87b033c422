"""The notations in which models write a call's arguments."""

from .notations import GemmaArguments, JsonArguments, PythonArguments
from .syntax import ArgumentSyntax, UnreadableError
from .tagged import TaggedArguments

__all__ = [
    "ArgumentSyntax",
    "GemmaArguments",
    "JsonArguments",
    "PythonArguments",
    "TaggedArguments",
    "UnreadableError",
]
