"""What each file on this machine is, and whether it can draft for a target."""

from dataclasses import dataclass, replace

from .._devices.draft_trials import draft_trial_file
from .._errors import ModelError
from .._models.discovery import Found
from .._models.gguf_file import check_gguf
from .._models.header import Header
from .._models.heads import misfit


@dataclass(frozen=True)
class Entry:
    name: str
    path: str
    source: str
    architecture: str | None = None
    quantization: str | None = None
    bytes: int | None = None
    problem: str | None = None
    """Why it cannot be a target."""
    can_draft: bool | None = None
    """None if there is no target."""
    why_not: str | None = None
    speedup: float | None = None
    """As a draft for the target, if `-d auto` has measured it."""
    verdict: str | None = None


def examine(file: Found, target: Header | None) -> Entry:
    entry = Entry(file.name, str(file.path), file.source)
    try:
        check_gguf(file.path)
        header = Header(file.path)
    except ModelError as error:
        problem = why_not = "it" + str(error).removeprefix(entry.path).rstrip(".")
    else:
        entry = replace(
            entry,
            architecture=header.architecture,
            quantization=header.quantization,
            bytes=header.size,
        )
        problem = f"it is {what}" if (what := header.what_else()) else ""
        why_not = _why_not(header, target, problem) if target else problem
    entry = replace(entry, problem=problem or None)
    if target is None:
        return entry
    if not why_not and (trial := draft_trial_file(target.path, file.path).read()):
        entry = replace(entry, speedup=trial.speedup, verdict=str(trial))
    return replace(entry, can_draft=not why_not, why_not=why_not or None)


def _why_not(draft: Header, target: Header, problem: str) -> str:
    if draft.head:
        reason = misfit(draft, target)
        return f"it is {draft.head_title} for another model: {reason}" if reason else ""
    if problem or draft.path.samefile(target.path):
        return problem or ("" if draft.has_own_head else "it is the target")
    if draft.size >= target.size:
        return "it is no smaller than the target, so it would save no time"
    return ""
