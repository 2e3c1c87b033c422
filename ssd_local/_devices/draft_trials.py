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
    """This share of the draft's picks were also the target's."""
    step_cost: Annotated[float, Meta(ge=0)]
    """This is the time of one draft step, divided by that of decoding one token in the target."""
    token_cost: Annotated[float, Meta(ge=0)]
    """Each proposed token adds this share to the time of the target's pass."""
    looks_ahead: bool
    """It has another vocabulary, and so takes one more step in a round."""
    hardware: str
    """It was measured with these options of threads and devices."""

    @property
    def speedup(self) -> float:
        """Predicts the speed of `sd` over plain decoding, with the best length of chain."""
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
