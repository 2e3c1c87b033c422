"""From the flags of `run`, `chat` or `serve` to a generator."""

import os
from collections.abc import Iterable, Mapping
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

from .._directories import cache_directory
from .._loading.setup import check_setup
from .._models.names import NO_DRAFT
from .._options import Chat, Sampling
from .._terminal.values import parse_value
from .._text.files import read_text
from .options import as_usage_error, read_sampling, show_progress

if TYPE_CHECKING:
    from .._generation.generator import Generator


class Startup:
    """Checks the flags at once, before anything is fetched."""

    def __init__(self, flags: Mapping[str, Any], keeps_draft: bool = False) -> None:
        """Under `--mode ar` a pair's draft is left out, unless the mode may change later."""
        options = dict(flags)
        if options["chat_template"] is not None:
            options["chat_template"] = read_text(options["chat_template"])
        with as_usage_error():
            if not options["no_history"]:
                if options["cache_dir"] is None:
                    options["cache_dir"] = cache_directory()
            elif options["cache_dir"] is not None or options["cache_bytes"]:
                raise ValueError("--no-history keeps no prompt; drop it, or the flag for the cache")
            self.setup = check_setup(options["model"], options["draft"], options)
            is_placed = not self.setup.loading.device_request("draft").is_automatic
            if options["mode"] == "ar" and not (options["draft"] or is_placed or keeps_draft):
                self.setup = check_setup(options["model"], NO_DRAFT, options)

        sampling = read_sampling(Sampling(), options)
        given = (name for name in Sampling.declared if options.get(name) not in (None, ()))
        self.call_options: dict[str, Any] = {name: getattr(sampling, name) for name in given}
        with as_usage_error():
            self.call_options |= Chat().updated(options).changed()
            if template_options := _assignments(options["template_option"]):
                self.call_options["template_options"] = template_options

    @property
    def name(self) -> str:
        """This is the target's name, without the folders of a path."""
        return os.fsencode(PurePath(self.setup.pair.model).name).decode(errors="replace")

    def load(self) -> "Generator":
        from .._engine.opening import open_generator

        with show_progress() as on_progress:
            generator = open_generator(self.setup, on_progress)
        try:
            self.check_template_options(generator)
        except BaseException:
            generator.close()
            raise
        return generator

    def check_template_options(self, generator: "Generator") -> None:
        if template_options := self.call_options.get("template_options"):
            with as_usage_error():
                generator.model.encoder.check_options(template_options)


def _assignments(texts: Iterable[str]) -> dict[str, Any]:
    values = {}
    for text in texts:
        name, equals, value = text.partition("=")
        if not equals:
            raise ValueError(
                f"--template-option takes NAME=VALUE, as enable_thinking=false, not {text!r}"
            )
        if (name := name.strip()) in values:
            raise ValueError(f"--template-option sets {name} more than once; keep only one")
        values[name] = parse_value(value)
    return values
