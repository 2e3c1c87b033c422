"""Where the draft runs, if that was left open: wherever a short measurement finds it fastest."""

import logging
import time
from statistics import median

from .._devices.placement_trials import MODES, Speeds
from .._errors import Error
from .._generation.generator import measuring
from .._loading.loaded_model import LoadedModel
from .._loading.loader import Loader
from .._options.speculation import Mode
from .._progress import OnProgress, Progress
from .questions import REPLY_TOKENS, questions_for

_SECONDS_FOR_A_REPLY = 2

logger = logging.getLogger("ssd_local")


def choose_placement(loader: Loader, on_progress: OnProgress) -> None:
    """Tries those of the loader's candidates that are new, and leaves it on the best."""
    if (trials := loader.trials) is None:
        return
    untried = [placement for placement in loader.candidates if placement not in trials]
    name = loader.drafts[0].name
    for done, placement in enumerate(untried):
        on_progress(Progress("place", name, done, len(untried)))
        loader.placement = placement
        try:
            trials.add(placement, _speeds(loader))
        except Error as error:
            logger.info("The draft was not measured on %s. %s", placement.draft, error)
    if untried:
        on_progress(Progress("place", name, len(untried), len(untried)))

    loader.placement = trials.best(loader.candidates, loader.mode)
    logger.info(
        "The draft goes on %s, by tokens a second with it on each: %s.",
        *(loader.placement.draft, trials.describe(loader.candidates)),
    )


def _speeds(loader: Loader) -> Speeds:
    model = loader.add_draft(loader.load_target(), loader.drafts[0])
    return {mode: _speed(model, mode) for mode in MODES}


def _speed(model: LoadedModel, mode: Mode) -> float:
    """Returns the median of several replies, so that one busy moment decides nothing."""
    speeds, options = [], {"mode": mode, "temperature": 0, "max_tokens": REPLY_TOKENS}
    with measuring(model) as generator:
        for prompt in questions_for(model):
            with generator.start(generator.request(prompt, options)) as reply:
                deadline = None
                for _ in reply:
                    deadline = deadline or time.monotonic() + _SECONDS_FOR_A_REPLY
                    if time.monotonic() > deadline:
                        break
            assert reply.result is not None
            speeds.append(reply.result.stats.tokens_per_second)
    return median(speeds)
