"""The options of speculation. An engine takes them, and a call may override them."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self, get_args

from msgspec import Meta

from .declaration import Flag, Options, option
from .kinds import Positive, Share

Mode = Literal["auto", "ar", "sd", "ssd"]
FanOut = Literal["likelihood", "geometric", "uniform"]
Fallback = Literal["auto", "draft", "ngram", "none"]
Acceptance = Literal["coupled", "rejection", "top-k"]

MODES: tuple[str, ...] = get_args(Mode)
# These options mean something under one acceptance only.
ACCEPTANCE_OF = {"saguaro_c": "rejection", "accept_top_k": "top-k"}
USUAL_ACCEPT_TOP_K = 2
MAX_LOOKAHEAD = 32
MAX_BRANCHES = 32
_CHOSEN = "chosen while running"

ProposalSize = Annotated[int, Meta(ge=1, le=MAX_LOOKAHEAD)]


class Speculation(Options):
    mode: Mode = option(
        "auto", "ar: plain. sd: draft, then verify. ssd: draft during verification."
    )
    lookahead: ProposalSize | None = option(
        None, "Most tokens proposed a round.", _CHOSEN, Flag("-k")
    )
    tree_width: ProposalSize | None = option(
        None, "Most rival tokens at one position; 1 sends chains.", _CHOSEN
    )
    branches: Annotated[int, Meta(ge=1, le=MAX_BRANCHES)] | None = option(
        None, "Most outcomes prepared a round.", _CHOSEN
    )
    lookup: bool = option(True, "Also propose what followed the same tokens before.")
    fan_out: FanOut = option("likelihood", "How the outcomes are chosen.")
    fallback: Fallback = option("auto", "The proposal after a miss.")
    acceptance: Acceptance = option(
        "coupled", "Which draft tokens are kept. top-k changes the output."
    )
    saguaro_c: Share = option(1.0, "Saguaro sampling's C, for rejection; 1 is off.")
    accept_top_k: Positive | None = option(
        None, "The k of top-k acceptance.", str(USUAL_ACCEPT_TOP_K)
    )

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
        """Resets the options that need a draft, for when the draft does not load."""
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
