"""What the bench compares: every combination of the values that were listed."""

import itertools
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .._models import ModelName
from .._options import Loading, Speculation
from .._options.keywords import DECLARED
from .._options.speculation import ACCEPTANCE_OF

Sweeps = Mapping[str, Sequence[Any]]
"""Values by option, with `draft` among them. A draft of `None` is none."""

_MODES_OF = {
    "threads": ("ar", "sd", "ssd", "auto"),
    "branches": ("ssd", "auto"),
    "fan_out": ("ssd", "auto"),
    "fallback": ("ssd", "auto"),
}
_MODES_IN_WORDS = {
    "ar": "one token at a time",
    "sd": "guess ahead, then check",
    "ssd": "guess ahead while checking",
    "auto": "automatic",
}
_VALUES_IN_WORDS = {
    "draft": "draft: {}",
    "threads": "threads: {}",
    "draft_threads": "the draft's threads: {}",
    "lookahead": "guesses at once: up to {}",
    "tree_width": "rival guesses: up to {}",
    "branches": "outcomes prepared: up to {}",
    "lookup": "guesses from earlier text: {}",
    "fan_out": "choice of outcomes: {}",
    "fallback": "after a miss: {}",
    "acceptance": "rule for keeping guesses: {}",
    "saguaro_c": "bias towards prepared outcomes, C: {}",
    "accept_top_k": "a guess is kept if among the likeliest {}",
}


@dataclass(frozen=True)
class Setting:
    name: str
    draft: ModelName | None
    loading: Loading
    speculation: Speculation
    varied: tuple[tuple[str, Any], ...] = ()
    """Beside the mode, these options tell it from the other settings."""

    @property
    def description(self) -> str:
        words = [_MODES_IN_WORDS[self.speculation.mode]]
        words += ["on llama.cpp's own code"] * (self.loading.kernels == "stock")
        words += [_VALUES_IN_WORDS[name].format(_spelt(value)) for name, value in self.varied]
        return ", ".join(words)

    @property
    def changes_output(self) -> bool:
        return self.speculation.acceptance == "top-k"


def plain_setting(loading: Loading, name: str = "ar") -> Setting:
    return Setting(name, None, loading, Speculation(mode="ar"))


def list_settings(loading: Loading, sweeps: Sweeps) -> list[Setting]:
    """Raises `ValueError` for a value that is wrong, or that fits into no setting."""
    has_draft = any(draft is not None for draft in sweeps["draft"])
    modes = sweeps.get("mode") or (["ar", "sd", "ssd", "auto"] if has_draft else ["ar", "auto"])
    settings: list[Setting] = []
    unused: dict[tuple[str, Any], ValueError | None] = {
        (name, value): None for name, values in sweeps.items() for value in values
    }
    for options in _combinations({**sweeps, "mode": modes}):
        try:
            speculation = Speculation().updated(options)
            speculation.check_draft(options.get("draft") is not None)
            varied = _varied(options, sweeps)
            name = " ".join([options["mode"], *as_arguments(varied)])
            draft, own = options.get("draft"), loading.updated(options)
            settings.append(Setting(name, draft, own, speculation, (*varied.items(),)))
        except ValueError as error:
            unused |= dict.fromkeys(options.items() & unused.keys(), error)
        else:
            unused = {pair: why for pair, why in unused.items() if pair not in options.items()}

    for (name, _), why in unused.items():
        if why is not None or name != "draft":  # An unused draft may just be a pair's.
            wanted = f"--acceptance {ACCEPTANCE_OF[name]}" if name in ACCEPTANCE_OF else "a mode"
            raise why or ValueError(
                f"{_flags_of(name)[-1]} applies to none of these settings; "
                f"add {wanted} that uses it, or leave it out"
            )
    return list(dict.fromkeys(settings))


def as_arguments(options: Mapping[str, Any]) -> list[str]:
    return [word for name, value in options.items() for word in (_flags_of(name)[0], _spelt(value))]


def _spelt(value: Any) -> str:
    if isinstance(value, bool):
        return "on" if value else "off"
    return "none" if value is None else f"{value:g}" if isinstance(value, float) else str(value)


def _flags_of(name: str) -> list[str]:
    models = {"model": ["-m", "--model"], "draft": ["-d", "--draft"]}
    return models.get(name) or DECLARED[name].flags(name)


def _combinations(sweeps: Sweeps) -> Iterator[dict[str, Any]]:
    names = sorted(sweeps, key=lambda name: name != "mode")
    for values in itertools.product(*(sweeps[name] for name in names)):
        options = dict(zip(names, values, strict=True))
        yield {name: value for name, value in options.items() if _applies(name, options)}


def _applies(name: str, options: Mapping[str, Any]) -> bool:
    if name in ACCEPTANCE_OF and options.get("acceptance") != ACCEPTANCE_OF[name]:
        return False
    if name in ("draft_threads", "branches", "fan_out") and options["draft"] is None:
        return False
    return name == "mode" or options["mode"] in _MODES_OF.get(name, ("sd", "ssd", "auto"))


def _varied(options: Mapping[str, Any], sweeps: Sweeps) -> dict[str, Any]:
    varied = {
        name: value
        for name, value in options.items()
        if name != "mode" and len(set(sweeps[name])) > 1
    }
    if varied.get("draft") is not None:
        short = {draft: Path(os.fspath(draft)).name for draft in sweeps["draft"] if draft}
        if len(set(short.values())) == len(short):
            varied["draft"] = short[varied["draft"]]
    return varied
