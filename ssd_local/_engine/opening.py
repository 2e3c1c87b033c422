"""From the names of models to a generator: they are resolved, placed and then loaded."""

import logging
from contextlib import ExitStack
from dataclasses import replace

from .._devices.hardware import Hardware
from .._generation.generator import Generator
from .._loading.fit import LONGEST_AUTOMATIC
from .._loading.loaded_model import LoadedModel
from .._loading.loader import Loader
from .._loading.setup import Setup
from .._models import is_automatic, locate
from .._models.heads import with_own_head
from .._progress import OnProgress
from .._trials.draft_choice import choose_draft
from .._trials.placement_choice import choose_placement

logger = logging.getLogger("ssd_local")


def open_generator(setup: Setup, on_progress: OnProgress) -> Generator:
    loading, generator = setup.loading, Generator(load(setup, on_progress), setup.speculation)
    if generator.parallel < loading.parallel:
        logger.warning(
            "Replies take turns, because a model with a recurrent state holds one at a time."
        )
    context, trained = generator.model.context, generator.model.trained_context
    if loading.ctx_size == "auto":
        if context < min(trained, LONGEST_AUTOMATIC):
            logger.warning(
                "The context is %d tokens, because memory has no room for all %d. Set ctx_size "
                "(--ctx-size) to choose another.",
                *(context, trained),
            )
    elif context < loading.ctx_size:
        logger.warning(
            "The context is %d tokens, not %d, because the model was trained for no more.",
            *(context, loading.ctx_size),
        )
    return generator


def load(setup: Setup, on_progress: OnProgress) -> LoadedModel:
    pair, loading, speculation = setup
    with ExitStack() as devices:
        requests = loading.device_requests(pair.draft is not None)
        hardware = devices.enter_context(Hardware(requests, loading.workers))
        target = locate(pair.model, on_progress)
        pair = with_own_head(pair)  # The file may have arrived only now.
        if is_automatic(pair.draft):
            draft = choose_draft(hardware, target, loading, on_progress)
        else:
            draft = None if pair.draft is None else locate(pair.draft, on_progress)
        if pair.draft is not None and draft is None:
            speculation = speculation.without_draft()

        loader = Loader(hardware, target, [draft] if draft else [], loading, speculation.mode)
        if speculation.mode != "ar":
            choose_placement(loader, on_progress)
        model = loader.load(on_progress)
        if loading.mmproj is not None and model.encoder.projector:
            model.encoder.projector.loaded()  # One that was named is to fail now, if it will.
        lacks_its_draft = pair.draft is not None and model.draft is None
        return replace(model, lacks_its_draft=lacks_its_draft, devices=devices.pop_all())
