"""A placement in words."""

from collections.abc import Mapping

from .._options import Loading
from .._threads import Cores, plan_threads
from .placement import Placement, Seat


def describe(
    placement: Placement, cores: Cores, loading: Loading, mode: str, kernels: Mapping[str, str]
) -> str:
    """`kernels` are by role, where they are known."""
    asked = {"target": loading.threads, "draft": loading.draft_threads}
    plan = plan_threads(
        mode,
        placement.draft is not None,
        asked["target"],
        asked["draft"],
        cores,
        placement.offloaded,
    )

    def part(role: str, seat: Seat | None) -> str:
        if seat is None:
            return f"no {role}"
        wanted = asked[role] or 0
        if not seat.cpu_layers:
            return f"{role} on {seat}" + ", which takes only one CPU thread" * (wanted > 1)
        counts = {getattr(layout, role) for layout in plan.layouts}
        most = max(counts)
        text = f"{role} on {seat} with " if seat.offloads else f"{role} on "
        text += f"{'up to ' * (len(counts) > 1)}{most} CPU thread{'s' * (most > 1)}"
        text += f" ({wanted} would not fit the cores)" * (wanted > most)
        return f"{text}, {kernels[role]} kernels" if role in kernels else text

    target = part("target", placement.target)
    return target if mode == "ar" else f"{target}; {part('draft', placement.draft)}"
