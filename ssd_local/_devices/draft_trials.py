"""What a draft was measured to do for a target on this machine."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

from .measurements import MeasurementFile, identity

_LONGEST_CHAIN = 8


@dataclass(frozen=True)
class DraftTrial:
    acceptance: float
    """The share of its picks that were the target's."""
    step_cost: float
    """Of one step, in passes of the target over one token."""
    token_cost: float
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

    @classmethod
    def read(cls, target: Path, draft: Path) -> Self | None:
        try:
            record = json.loads(_file(target, draft).path.read_bytes())
            numbers = (float(record[name]) for name in ("acceptance", "step_cost", "token_cost"))
            acceptance, step_cost, token_cost = numbers
            trial = cls(
                acceptance, step_cost, token_cost, bool(record["looks_ahead"]), record["hardware"]
            )
        except (OSError, ValueError, KeyError, TypeError):
            return None
        return trial if 0 <= acceptance <= 1 and step_cost >= 0 and token_cost >= 0 else None

    def write(self, target: Path, draft: Path) -> None:
        _file(target, draft).write(asdict(self))


def _file(target: Path, draft: Path) -> MeasurementFile:
    return MeasurementFile("draft", f"{identity(draft)} for {identity(target)}")
