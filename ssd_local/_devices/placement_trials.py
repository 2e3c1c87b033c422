"""How fast a pair was measured to decode in each placement on this machine."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from .._options.speculation import Mode
from .measurements import MeasurementFile, identity
from .placement import Placement

MODES: tuple[Mode, ...] = ("sd", "ssd")
Speeds = Mapping[str, float]
"""These are the tokens a second in each of the modes."""


@dataclass(frozen=True)
class _Saved:
    speeds: dict[str, Speeds]


class PlacementTrials:
    def __init__(self, target: Path, draft: Path, hardware: str) -> None:
        """`hardware` describes all else that the speeds depend on."""
        subject = f"{identity(draft)} for {identity(target)} with {hardware}"
        self._file = MeasurementFile("placement", subject, _Saved)
        saved = (self._file.read() or _Saved({})).speeds
        self._speeds = {key: speeds for key, speeds in saved.items() if speeds.keys() == {*MODES}}

    def __contains__(self, placement: Placement) -> bool:
        return _key(placement) in self._speeds

    def add(self, placement: Placement, speeds: Speeds) -> None:
        self._speeds[_key(placement)] = speeds
        self._file.write(_Saved(self._speeds))

    def best(self, candidates: Sequence[Placement], mode: str) -> Placement:
        """Returns the first candidate if none has been measured."""

        def speed(placement: Placement) -> float:
            speeds = self._speeds.get(_key(placement), {})
            return speeds.get(mode, max(speeds.values(), default=0))

        return max(candidates, key=speed)

    def describe(self, candidates: Sequence[Placement]) -> str:
        return "; ".join(
            f"{placement.draft} {speeds['sd']:.1f} in sd and {speeds['ssd']:.1f} in ssd"
            if (speeds := self._speeds.get(_key(placement)))
            else f"{placement.draft} not measured"
            for placement in candidates
        )


def _key(placement: Placement) -> str:
    """It leaves out the numbers of layers, which vary with the memory that happens to be free."""
    devices = ["CPU"] * placement.target.uses_cpu + sorted(placement.target.sites)
    return f"target on {' + '.join(devices)}, draft on {placement.draft}"
