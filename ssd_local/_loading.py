"""From GGUF files to models that can work together."""

import logging
import os
from dataclasses import replace
from pathlib import Path

from ._errors import ModelError
from ._kernel_choice import prefer_our_kernels
from ._native import core, forwarding_log
from ._options import Loading, Speculation

logger = logging.getLogger("ssd_local")


class Target:
    """A loaded target, which loads the drafts that go with it."""

    def __init__(self, path: Path, options: Loading, threads: int) -> None:
        self._path = path
        self._threads = threads
        self._our_kernels = options.kernels == "auto" and prefer_our_kernels(threads)
        self.model = self._load(path, options.ctx_size, as_draft=False)

    def load_draft(self, path: Path) -> core.Model:
        draft = self._load(path, self.model.context, as_draft=True)
        ours, theirs = self.model.vocabulary, draft.vocabulary
        if (token := ours.first_difference(theirs)) is not None:
            raise ModelError(
                f"{path} cannot draft for {self._path}, because their vocabularies differ: "
                f"token {token} is {ours.spelling(token)!r} in the target and "
                f"{theirs.spelling(token)!r} in the draft. "
                "Choose a draft from the target's family."
            )
        _require_rollback(self._path, self.model)
        _require_rollback(path, draft)
        return draft

    def settle(self, speculation: Speculation) -> Speculation:
        """Makes `auto` plain for a target that cannot speculate."""
        if speculation.mode == "auto" and not self.model.can_roll_back:
            return replace(speculation, mode="ar")
        if speculation.mode != "ar":
            _require_rollback(self._path, self.model)
        return speculation

    def _load(self, path: Path, context: int, as_draft: bool) -> core.Model:
        try:
            with forwarding_log():
                model, why_stock = core.load(
                    os.fsencode(path), context, as_draft, self._threads, self._our_kernels
                )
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


def _require_rollback(path: Path, model: core.Model) -> None:
    if not model.can_roll_back:
        raise ModelError(
            f"{path} is a recurrent or hybrid model, which cannot take part in speculation "
            "yet. Run it without a draft, in mode 'auto' or 'ar'."
        )
