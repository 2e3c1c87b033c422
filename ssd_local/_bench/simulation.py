"""How long the passes of a simulated target take."""

import math
from bisect import bisect_left
from dataclasses import dataclass

from .._errors import quoted

# Milliseconds for Llama 8B in Q4_0 on an RTX 3090, after 32,768 tokens, as published at
# https://github.com/ggml-org/llama.cpp/pull/17505. The first extends the slope of the next two.
DEFAULT_CURVE = "1:11,2:11.7,4:13.2,8:18.2,16:18.3,32:26.8,64:42.8,128:79.1,256:151,512:354"
# PCIe 4 carries a whole row of that model's logits in this time, at 25 GB a second.
DEFAULT_ROW_MS = 0.02
_LONGEST_PASS_MS = 10_000
_MOST_GROWTH = 10_000


@dataclass(frozen=True)
class SimulatedCosts:
    pass_ms: float
    """A pass of one token takes this long."""
    curve: str = DEFAULT_CURVE
    """Only the proportions of its times count."""
    row_ms: float = DEFAULT_ROW_MS
    """Each further row of logits adds this."""

    def __post_init__(self) -> None:
        if not 0 < self.pass_ms <= _LONGEST_PASS_MS:
            raise ValueError(
                f"--simulate-target-ms must be above 0, and at most {_LONGEST_PASS_MS}"
            )
        if not 0 <= self.row_ms <= _LONGEST_PASS_MS:
            raise ValueError(f"--simulate-row-ms must be from 0 to {_LONGEST_PASS_MS}")
        _points_of(self.curve)

    def milliseconds(self, most_tokens: int) -> list[float]:
        """Returns the time of a pass of each size from 1. The curve's last slope goes on."""
        points = _points_of(self.curve)
        sizes, times = [size for size, _ in points], [time for _, time in points]

        def at(size: int) -> float:
            if len(sizes) == 1:
                return times[0]
            end = bisect_left(sizes, size, 1, len(sizes) - 1)
            slope = (times[end] - times[end - 1]) / (sizes[end] - sizes[end - 1])
            return times[end - 1] + slope * (size - sizes[end - 1])

        return [self.pass_ms * at(size) / times[0] for size in range(1, most_tokens + 1)]

    def __str__(self) -> str:
        times = self.milliseconds(32)
        return (
            f"{self.pass_ms:g} ms a pass of one token, {times[7]:.3g} of 8 and {times[31]:.3g} of "
            f"32, and {self.row_ms:g} ms for each further row of logits"
        )


def _points_of(curve: str) -> list[tuple[int, float]]:
    refusal = ValueError(
        "--simulate-curve takes TOKENS:TIME pairs such as 1:10,8:16,32:25, which begin at one "
        f"token and grow, not {quoted(curve)}"
    )
    try:
        pairs = (point.split(":") for point in curve.split(","))
        points = [(int(size), float(time)) for size, time in pairs]
    except ValueError:
        raise refusal from None
    sizes, times = map(list, zip(*points, strict=True))
    are_times = all(0 < time <= _MOST_GROWTH * times[0] < math.inf for time in times)
    are_sizes = sizes == sorted(set(sizes)) and sizes[0] == 1 and sizes[-1] < 2**31
    if not (are_sizes and are_times and times == sorted(times)):
        raise refusal
    return points
