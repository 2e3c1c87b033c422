"""The model of a chat, which `/model` replaces."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from .._closing import Closing
from .._errors import Error
from .._models import is_automatic
from .._models.names import NO_DRAFT
from .._options import Loading, Speculation
from .._platform import give_back_memory
from .options import fetch
from .startup import Startup

if TYPE_CHECKING:
    from .._chat.session import Session
    from .._generation.generator import Generator

MODEL_FLAGS = ("model", "draft")
_FOR_ONE_MODEL = ("draft", "lora", "mmproj", "chat_template")
_FOR_A_DRAFT = (*Speculation.declared, *(n for n in Loading.declared if n.startswith("draft_")))


class _GivenUp(KeyboardInterrupt):
    """Unlike an `Error`, this passes through a loader that can do without a draft."""


@contextmanager
def _until_ctrl_c(session: "Session") -> Iterator[None]:
    def give_up() -> None:
        raise _GivenUp

    try:
        with session.stoppable(give_up):
            yield
    except _GivenUp:
        raise Error("Stopped, and the model is as it was.") from None


class ChatModel(Closing):
    """Checks the flags at once, and loads the model when asked."""

    def __init__(self, flags: Mapping[str, Any]) -> None:
        self._flags = flags
        self.startup = Startup(flags, keeps_draft=True)
        self._generator: Generator | None = None

    @property
    def lasting_names(self) -> dict[str, str]:
        """They mean the same model and draft in any working directory."""
        names = {flag: name for flag in MODEL_FLAGS if (name := self._flags[flag]) is not None}
        return {f: str(Path(n).absolute()) if Path(n).is_file() else n for f, n in names.items()}

    def load(self) -> "Generator":
        self._generator = self.startup.load()
        return self._generator

    def change(self, session: "Session", name: str) -> None:
        """The old model makes room first, and is loaded again if the new one fails."""
        from .._loading.loader import read_model

        flags = self._flags_for(name)
        try:
            startup = Startup(flags, keeps_draft=True)
        except click.UsageError:  # The flags suited the last model, so this one lacks a draft.
            flags |= dict.fromkeys(_FOR_A_DRAFT)
            startup = Startup(flags, keeps_draft=True)
        with _until_ctrl_c(session):
            read_model(fetch(startup.setup.pair.model))

        self.close()
        before, self.startup = self.startup, startup
        try:
            with _until_ctrl_c(session):
                generator = self.load()
        except Error:
            self.close()
            self.startup = before
            session.generator = self.load()
            raise
        self._flags = flags
        session.change_model(generator)
        session.archive.change_model(self.lasting_names, generator.model.context)

    def close(self) -> None:
        if self._generator is not None:
            self._generator.close()
            give_back_memory()

    def _flags_for(self, name: str) -> dict[str, Any]:
        """The session has the options of its replies already."""
        flags: dict[str, Any] = {
            **self._flags,
            "model": name,
            "template_option": (),
            "grammar": None,
            "json_schema": None,
        }
        for flag in _FOR_ONE_MODEL:
            if flags[flag] != NO_DRAFT and not is_automatic(flags[flag]):
                flags[flag] = None
        return flags
