"""From the flags of `serve` to its pool of models."""

import logging
from collections.abc import Collection, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from .._models import ModelName, choose_pair, locate_here
from .._models.ids import by_id
from .._options import ENCODER_OPTIONS
from .options import as_usage_error, show_progress
from .startup import Startup

if TYPE_CHECKING:
    from .._server.pool import Pool

_FOR_ONE_MODEL = ("lora", "mmproj")


class Serving:
    """Checks the flags at once, before anything is fetched."""

    def __init__(
        self,
        names: Sequence[str],
        folder: Path | None,
        flags: Mapping[str, Any],
        given: Collection[str],
    ) -> None:
        """`given` names the flags that were typed."""
        self._given = given
        if folder is None and len(names) <= 1:
            only = Startup({**flags, "model": names[0] if names else None})
            self._startups = {only.name: only}
        else:
            from .._server.listing import models_in  # This loads llama.cpp.

            everything: list[ModelName] = [*names, *(models_in(folder) if folder else ())]
            with as_usage_error():
                found = by_id(everything)
            self._startups = {id: _one_of_several(name, flags) for id, name in found.items()}
        for name in _FOR_ONE_MODEL:
            if len(self._startups) > 1 and flags[name] not in (None, "none"):
                raise click.UsageError(f"--{name} is for one model; serve only that, or drop it")
        self._first = next(iter(self._startups.values()))
        self.call_options = self._first.call_options

    def open_pool(self, most_loaded: int | None, keep_alive: float | None) -> "Pool":
        """Fetches every model. A single one is loaded too, so that it fails now if it will."""
        from .._generation.generator import Generator
        from .._server.listing import ListedModel, machine_for
        from .._server.pool import Pool

        with show_progress() as on_progress:
            models = [
                ListedModel.fetched(id, s.setup, on_progress) for id, s in self._startups.items()
            ]
            unused = sorted({*self._given} - {*ENCODER_OPTIONS, "no_history"})
            if unused and all(model.kind != "chat" for model in models):
                flag = f"--{unused[0].replace('_', '-')}"
                raise click.UsageError(f"{flag} is only for a model that writes text; leave it out")
            # A worker serves one connection at a time.
            most_loaded = 1 if self._first.setup.loading.workers else most_loaded
            pool = Pool(models, partial(machine_for, models), most_loaded, keep_alive)
            if len(models) == 1:
                (slot,) = pool.slots.values()
                slot.loaded, slot.loads = slot.model.load(on_progress), 1
                if isinstance(slot.loaded, Generator):
                    self._first.check_template_options(slot.loaded)
                return pool
        for damage in filter(None, (model.damage for model in models)):
            logging.getLogger("ssd_local").warning("%s", damage)
        return pool


def _one_of_several(name: ModelName, flags: Mapping[str, Any]) -> Startup:
    try:
        return Startup({**flags, "model": name})
    except click.UsageError as error:
        from .._models.header import Header

        path = locate_here(choose_pair(name, None).model)
        if path is None or not Header(path).is_encoder:
            raise click.UsageError(f"for {name}, {error.message}") from error
    # An encoder never has a draft, and the flags that need one are meant for the other models.
    return Startup({**flags, "model": name, "draft": "auto"})
