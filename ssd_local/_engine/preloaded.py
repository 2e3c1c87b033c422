"""The public engine on models that are already loaded, for measuring them."""

from typing import Unpack

from .._models import Pair
from .._options import EngineOptions
from .._progress import OnProgress
from .engine import Engine
from .loading import Models


class PreloadedEngine(Engine):
    """Call `reset` before the models go to another engine, which expects empty caches."""

    _is_benchmarked = True

    def __init__(self, models: Models, **options: Unpack[EngineOptions]) -> None:
        self._models = models
        super().__init__(models.path, "none" if models.draft is None else "loaded", **options)

    def _load(self, pair: Pair, on_progress: OnProgress) -> Models:
        return self._models
