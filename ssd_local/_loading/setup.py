"""What a user asks to load. It is checked before anything is fetched."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from .._models import ModelName, Pair, choose_pair
from .._options import Loading, Speculation


class Setup(NamedTuple):
    pair: Pair
    loading: Loading
    speculation: Speculation


def check_setup(
    model: ModelName | None, draft: ModelName | None, given: Mapping[str, Any]
) -> Setup:
    """Raises `ValueError` for a bad value, or for an option that needs a draft and has none."""
    loading, speculation = Loading().updated(given), Speculation().updated(given)
    if given.get("cache_bytes") and loading.cache_dir is None:
        raise ValueError("cache_bytes needs a cache_dir; name one, or leave it out")
    if (pair := choose_pair(model, draft)).takes_own_head:
        from .._models.heads import with_own_head  # This loads llama.cpp.

        pair = with_own_head(pair)
    loading.device_requests(pair.draft is not None)
    speculation.check_draft(pair.draft is not None)
    return Setup(pair, loading, speculation)
