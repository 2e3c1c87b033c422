"""From GGUF files to a pair of models that can work together."""

import logging
import os
from pathlib import Path

from ._errors import ModelError
from ._kernel_choice import prefer_our_kernels
from ._native import core, forwarding_log
from ._options import Loading

logger = logging.getLogger("ssd_local")


def load_pair(
    target_path: Path, draft_path: Path | None, options: Loading, threads: int
) -> tuple[core.Model, core.Model | None]:
    ours = options.kernels == "auto" and prefer_our_kernels(threads)
    target = _load(target_path, options.ctx_size, ours, threads, as_draft=False)
    if draft_path is None:
        return target, None
    draft = _load(draft_path, target.context, ours, threads, as_draft=True)

    if (token := target.vocabulary.first_difference(draft.vocabulary)) is not None:
        raise ModelError(
            f"{draft_path} cannot draft for {target_path}, because their vocabularies differ: "
            f"token {token} is {target.vocabulary.spelling(token)!r} in the target and "
            f"{draft.vocabulary.spelling(token)!r} in the draft. "
            "Choose a draft from the target's family."
        )
    for path, model in ((target_path, target), (draft_path, draft)):
        if not model.can_roll_back:
            raise ModelError(
                f"{path} is a recurrent or hybrid model, which cannot take part in speculation "
                "yet. Run it without a draft."
            )
    return target, draft


def _load(path: Path, context: int, our_kernels: bool, threads: int, as_draft: bool) -> core.Model:
    try:
        with forwarding_log():
            model, why_stock = core.load(os.fsencode(path), context, as_draft, threads, our_kernels)
    except RuntimeError as error:
        memory = "context" in str(error) or "memory" in str(error)
        remedy = (
            "Try a smaller context or model."
            if memory
            else "Fetch the file again, or choose another model."
        )
        raise ModelError(f"{path} does not load: {error}. {remedy}") from error
    if why_stock:
        logger.info("%s runs on llama.cpp's kernels: %s.", path.name, why_stock)
    return model
