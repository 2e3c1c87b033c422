"""What the bench compares."""

from collections.abc import Sequence
from dataclasses import dataclass

from .._options import Speculation


@dataclass(frozen=True)
class Setting:
    name: str
    kernels: str
    speculation: Speculation


def list_settings(
    kernels: str,
    speculation: Speculation,
    modes: Sequence[str] | None,
    lookaheads: Sequence[int] | None,
    has_draft: bool,
) -> list[Setting]:
    """The baseline comes first."""
    settings = [Setting("ar, stock kernels", "stock", Speculation(mode="ar"))]
    for mode in modes or (["ar", "sd", "ssd", "auto"] if has_draft else ["ar"]):
        if mode == "ar" and kernels == "stock":
            continue
        limits: Sequence[int | None] = lookaheads if lookaheads and mode != "ar" else [None]
        for limit in limits:
            chosen = speculation.updated({"mode": mode, "lookahead": limit})
            chosen.check_draft(has_draft)
            settings.append(
                Setting(mode if limit is None else f"{mode} -k {limit}", kernels, chosen)
            )
    return list(dict.fromkeys(settings))
