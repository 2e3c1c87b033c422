"""What a draft was measured to do for a target on this machine."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from msgspec import Meta

from .._options.kinds import Share
from .measurements import MeasurementFile, identity

_LONGEST_CHAIN = 8


@dataclass(frozen=True)
class DraftTrial:
    acceptance: Share
    """The share of its picks that were the target's."""
    step_cost: Annotated[float, Meta(ge=0)]
    """The time of one step, over that of a pass of the target with one token."""
    token_cost: Annotated[float, Meta(ge=0)]
    """What each proposed token adds to such a pass."""
    looks_ahead: bool
    """It has another vocabulary, and so takes one more step in a round."""
    hardware: str
    """The options of threads and devices with which it was measured."""

    @property
    def speedup(self) -> float:
        """Over plain decoding, as predicted for the best length of chain in `sd`."""
        return max(
            sum(self.acceptance**accepted for accepted in range(length + 1))
            / (1 + length * self.token_cost + (length + self.looks_ahead) * self.step_cost)
            for length in range(1, _LONGEST_CHAIN + 1)
        )

    def __str__(self) -> str:
        return (
            f"{self.acceptance:.0%} of its guesses were right and a step took {self.step_cost:.0%} "
            f"of the target's, which predicts {self.speedup:.2f} times the speed"
        )


def draft_trial_file(target: Path, draft: Path) -> MeasurementFile[DraftTrial]:
    return MeasurementFile("draft", f"{identity(draft)} for {identity(target)}", DraftTrial)
