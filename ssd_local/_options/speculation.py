"""The options of speculation. An engine takes them, and a call may override them."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self, TypedDict, get_args

from .checks import Choice, Integer, Number, Switch
from .declaration import Flag, Option, Options

Mode = Literal["auto", "ar", "sd", "ssd"]
FanOut = Literal["likelihood", "geometric", "uniform"]
Fallback = Literal["auto", "draft", "ngram", "none"]
Acceptance = Literal["coupled", "rejection", "top-k"]

MODES: tuple[str, ...] = get_args(Mode)
# Options that mean something under one acceptance only.
ACCEPTANCE_OF = {"saguaro_c": "rejection", "accept_top_k": "top-k"}
USUAL_ACCEPT_TOP_K = 2
MAX_LOOKAHEAD = 32
MAX_BRANCHES = 32
_CHOSEN = "chosen while running"


class SpeculationOptions(TypedDict, total=False):
    mode: Annotated[
        Mode | None,
        Option(
            "auto",
            Choice(Mode),
            "ar: plain. sd: draft, then verify. ssd: draft during verification.",
        ),
    ]
    lookahead: Annotated[
        int | None,
        Option(
            None, Integer(1, MAX_LOOKAHEAD), "Most tokens proposed a round.", _CHOSEN, Flag("-k")
        ),
    ]
    tree_width: Annotated[
        int | None,
        Option(
            None,
            Integer(1, MAX_LOOKAHEAD),
            "Most rival tokens at one position; 1 sends chains.",
            _CHOSEN,
        ),
    ]
    branches: Annotated[
        int | None,
        Option(None, Integer(1, MAX_BRANCHES), "Most outcomes prepared a round.", _CHOSEN),
    ]
    lookup: Annotated[
        bool | None, Option(True, Switch(), "Also propose what followed the same tokens before.")
    ]
    fan_out: Annotated[
        FanOut | None, Option("likelihood", Choice(FanOut), "How the outcomes are chosen.")
    ]
    fallback: Annotated[
        Fallback | None, Option("auto", Choice(Fallback), "The proposal after a miss.")
    ]
    acceptance: Annotated[
        Acceptance | None,
        Option(
            "coupled", Choice(Acceptance), "Which draft tokens are kept. top-k changes the output."
        ),
    ]
    saguaro_c: Annotated[
        float | None,
        Option(1.0, Number(0, 1), "Saguaro sampling's C, for rejection; 1 is off."),
    ]
    accept_top_k: Annotated[
        int | None, Option(None, Integer(1), "The k of top-k acceptance.", str(USUAL_ACCEPT_TOP_K))
    ]


class Speculation(Options, keywords=SpeculationOptions):
    def _check_together(self) -> None:
        for name, acceptance in ACCEPTANCE_OF.items():
            if name in self.changed() and self.acceptance != acceptance:
                raise ValueError(
                    f"{name} needs acceptance {acceptance!r}; add that, or leave it out"
                )
        if self.fallback == "ngram" and not self.lookup:
            raise ValueError("fallback 'ngram' needs the lookup; turn that on, or use 'auto'")

    def updated(self, options: Mapping[str, Any]) -> Self:
        """A change of acceptance resets the option that belongs to the old one."""
        reset = [
            name
            for name, acceptance in ACCEPTANCE_OF.items()
            if options.get("acceptance") not in (None, acceptance)
        ]
        return Options.updated(self.replace(**dict.fromkeys(reset)), options)

    def check_draft(self, has_draft: bool) -> None:
        for name in () if has_draft else self._needing_a_draft():
            raise ValueError(
                f"{name} {self[name]!r} needs a draft model; name one, or leave it out"
            )

    def without_draft(self) -> Self:
        """For when the draft does not load. Only the options that need it are reset."""
        reset = dict.fromkeys([*self._needing_a_draft(), "accept_top_k"])
        return self.replace(**reset | {"mode": "ar" if self.mode == "ar" else "auto"})

    def _needing_a_draft(self) -> list[str]:
        needs_draft = {
            "mode": self.mode == "ssd"
            or (self.mode == "sd" and (not self.lookup or self.fallback == "none")),
            "fallback": self.fallback == "draft",
            "acceptance": self.acceptance == "top-k",
            "saguaro_c": self.saguaro_c != 1,
        }
        return [name for name, needed in needs_draft.items() if needed]
