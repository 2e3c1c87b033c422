import reprlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ._result import Result

_BRIEF = reprlib.Repr()
_BRIEF.maxstring = _BRIEF.maxother = 80


def quoted(value: object) -> str:
    """For a message: its `repr`, cut short if it is long."""
    return _BRIEF.repr(value)


class Error(Exception):
    """Something could not be done. The message names the cause and the remedy."""


class ModelError(Error):
    """A model could not be found, fetched, converted or loaded, or does not suit its partner."""


class DeviceError(Error):
    """A device or a worker that was asked for cannot be used."""


class PromptError(Error):
    """A prompt could not be read or formatted, or does not fit the context."""


class PromptTooLongError(PromptError, ValueError):
    """Also a `ValueError`, which is what programs written for llama-cpp-python catch."""

    tokens: int | None = None
    """The prompt's, if it was short enough to be tokenized."""


class GenerationError(Error):
    """The target failed during a reply."""


class SchemaMismatchError(GenerationError):
    """A finished reply breaks a rule of its schema that no grammar can enforce."""

    result: "Result"
    """The reply, such as it is."""
