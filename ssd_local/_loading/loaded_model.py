from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from .._cores import Cores
from .._devices.placement import Placement
from .._devices.threads import Layout, ThreadLayouts, thread_layouts
from .._native import core
from .._options import Loading
from .._text.prompt import PromptEncoder


@dataclass(frozen=True)
class LoadedModel:
    """A target, and perhaps its draft, on their devices. One `Generator` at a time may use it."""

    path: Path
    target: core.Model
    encoder: PromptEncoder
    options: Loading
    """Its thread counts may be replaced after loading."""
    placement: Placement
    cores: Cores
    origins: Mapping[str, tuple[str, str]]
    """The target and any draft each have a name, and a stamp of the files that they came from."""
    draft: core.Model | None = None
    draft_encoder: PromptEncoder | None = None
    """Only a draft with another vocabulary than the target's has one."""
    lacks_its_draft: bool = False
    """A draft was asked for, but it did not load or none would pay."""
    simulated_target: core.SimulatedTarget | None = None
    """If there is one, it runs the target's passes."""
    devices: ExitStack = field(default_factory=ExitStack)
    """Closing this lets go of the workers, if this model has them to itself."""

    @property
    def context(self) -> int:
        return self.target.context

    @property
    def trained_context(self) -> int:
        """It is zero if the file does not say."""
        metadata = self.target.metadata
        stated = metadata.get(f"{metadata['general.architecture']}.context_length", "")
        return int(stated) if stated.isdecimal() else 0

    @property
    def may_overlap(self) -> bool:
        """Some heads need what the target is about to compute, so they only take turns with it."""
        return self.draft is None or self.draft.drafts_ahead

    def threads_for(self, mode: str) -> ThreadLayouts:
        if self.simulated_target is not None:  # It does no work, so the draft has every core.
            threads = self.cores.threads(self.options.draft_threads)
            overlaps = {"ssd": [True], "auto": [True, False]}.get(mode, [False])
            layouts = tuple(Layout(1, threads, overlapped) for overlapped in overlaps)
            return ThreadLayouts(1, layouts, draft_reads_early=True)
        counts = self.options.threads, self.options.draft_threads
        has_draft = self.draft is not None
        offloaded = self.placement.offloaded
        return thread_layouts(mode, has_draft, *counts, self.cores, offloaded, self.may_overlap)
