"""A placement in words."""

from collections.abc import Mapping

from .._cores import Cores
from .._options import Loading
from .placement import LayerSplit, Placement
from .threads import thread_layouts


def describe(
    placement: Placement, cores: Cores, loading: Loading, mode: str, kernels: Mapping[str, str]
) -> str:
    """`kernels` are by role, where they are known."""
    asked = {"target": loading.threads, "draft": loading.draft_threads}
    threads = thread_layouts(
        mode,
        placement.draft is not None,
        asked["target"],
        asked["draft"],
        cores,
        placement.offloaded,
    )

    def part(role: str, split: LayerSplit | None) -> str:
        if split is None:
            return f"no {role}"
        wanted = asked[role] or 0
        if not split.uses_cpu:
            return f"{role} on {split}" + ", which takes only one CPU thread" * (wanted > 1)
        counts = {getattr(layout, role) for layout in threads.layouts}
        most = max(counts)
        text = f"{role} on {split} with " if split.offloads else f"{role} on "
        text += f"{'up to ' * (len(counts) > 1)}{most} CPU thread{'s' * (most > 1)}"
        text += f" ({wanted} would not fit the cores)" * (wanted > most)
        return f"{text}, {kernels[role]} kernels" if role in kernels else text

    target = part("target", placement.target)
    return target if mode == "ar" else f"{target}; {part('draft', placement.draft)}"
