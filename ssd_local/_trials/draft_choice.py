"""`draft="auto"`: the best of the files on this machine, by a short measurement of each."""

import logging
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from .._devices.draft_trials import DraftTrial, draft_trial_file
from .._devices.hardware import Hardware
from .._errors import Error, ModelError
from .._generation.generator import measuring
from .._generation.reply import Reply
from .._loading.inventory import examine
from .._loading.loader import Loader, read_model
from .._models.discovery import discover
from .._native import core
from .._options import Loading
from .._progress import OnProgress, Progress
from .._text.prompt import Prompt
from .questions import REPLY_TOKENS, questions_for

_CONTEXT = 1024
_TIMED_WIDTH = 4  # A usual verification has this many tokens.
_LEAST_SPEEDUP = 1.05  # A smaller gain is not worth a draft's memory.

logger = logging.getLogger("ssd_local")


def choose_draft(
    hardware: Hardware, target: Path, options: Loading, on_progress: OnProgress
) -> Path | None:
    header = read_model(target)
    entries = (examine(file, header) for file in discover([], beside=target))
    sizes = {Path(entry.path): entry.bytes or 0 for entry in entries if entry.can_draft}
    # One of over half the target's size cannot pay, even if it is always right. The target's own
    # file stands for its head.
    sizes = {path: 0 if path.samefile(target) else size for path, size in sizes.items()}
    drafts = sorted(
        (path for path in sizes if 2 * sizes[path] <= header.size), key=sizes.__getitem__
    )

    saved = {draft: draft_trial_file(target, draft).read() for draft in drafts}
    trials = {
        draft: trial
        for draft, trial in saved.items()
        if trial is not None and trial.hardware == options.hardware
    }
    untried = [draft for draft in drafts if draft not in trials]
    for draft, trial in _try_drafts(hardware, target, untried, options, on_progress):
        trials[draft] = trial
        draft_trial_file(target, draft).write(trial)

    if not trials:
        logger.info("No file here can draft for %s and is half its size or less.", target.name)
        return None
    best = max(trials, key=lambda draft: trials[draft].speedup)
    pays = trials[best].speedup >= _LEAST_SPEEDUP
    logger.info(
        "%s %s, the best of %d here: %s.",
        *("The draft is" if pays else "No draft pays, not even", best, len(trials), trials[best]),
    )
    return best if pays else None


def _try_drafts(
    hardware: Hardware,
    target: Path,
    drafts: Sequence[Path],
    options: Loading,
    on_progress: OnProgress,
) -> Iterator[tuple[Path, DraftTrial]]:
    """`drafts` are in order of size."""
    options = options.replace(ctx_size=_CONTEXT, prefix_cache=0)
    drafts, loader = list(drafts), None
    while drafts and loader is None:
        try:
            loader = Loader(hardware, target, drafts, options, "sd")
        except ModelError as error:
            logger.info("%s is left out. %s", drafts.pop(), error)
    if loader is None:
        return

    def report(done: int) -> None:
        on_progress(Progress("measure", target.name, done, 1 + len(drafts)))

    report(0)
    recording = _Recording(loader)
    for done, draft in enumerate(drafts, 1):
        report(done)
        try:
            yield draft, recording.try_draft(draft)
        except Error as error:
            logger.info("%s is left out. %s", draft, error)
    report(1 + len(drafts))


class _Recording:
    """The target's replies and costs. It answers once, and each draft guesses at a replay.

    Only for a head, which needs its hidden states, does it answer again.
    """

    def __init__(self, loader: Loader) -> None:
        self._loader, self._model = loader, loader.load_target()
        self._target = self._model.target
        self._replies: list[tuple[Prompt, list[int], int]] = []
        passes: list[float] = []
        options = {"mode": "ar", "temperature": 0, "max_tokens": REPLY_TOKENS}
        with measuring(self._model) as generator:
            for prompt in questions_for(self._model):
                request = generator.request(prompt, options)
                tokens, reply = generator.encode(request), generator.start(request)
                written = reply.read_to_end().tokens
                self._replies.append((prompt, tokens + written, len(written)))
                passes += _seconds(reply, "verifying")

        # Only the quickest passes count, so that a busy moment decides nothing.
        self._pass_seconds = min(passes, default=0)
        wide = min(self._time_pass(tokens[:_TIMED_WIDTH]) for _ in range(5))
        self._token_cost = max(0, wide / (self._pass_seconds or wide) - 1) / (_TIMED_WIDTH - 1)

    def try_draft(self, path: Path) -> DraftTrial:
        model = self._loader.add_draft(self._model, path)
        replay = core.SimulatedTarget(self._target)
        if not (model.draft and model.draft.is_head):
            model = replace(model, simulated_target=replay)
        accepted = drafted = 0
        steps: list[float] = []
        options = {"mode": "sd", "lookahead": 1, "lookup": False, "temperature": 0}
        with measuring(model) as generator:
            for prompt, tokens, length in self._replies:
                if length == 0:
                    continue
                replay.load(tokens)
                reply = generator.start(generator.request(prompt, options | {"max_tokens": length}))
                stats = reply.read_to_end().stats
                accepted += stats.accepted_tokens
                drafted += stats.drafted_tokens
                steps += _seconds(reply, "drafting")
        if not (drafted and steps and self._pass_seconds):
            raise ModelError("It made no guess at the target's replies.")
        return DraftTrial(
            acceptance=accepted / drafted,
            step_cost=min(steps) / self._pass_seconds,
            token_cost=self._token_cost,
            looks_ahead=model.draft_encoder is not None,
            hardware=model.options.hardware,
        )

    def _time_pass(self, tokens: list[int]) -> float:
        began = time.perf_counter()
        self._target.logits(tokens, batch=len(tokens))
        return time.perf_counter() - began


def _seconds(reply: Reply, kind: str) -> list[float]:
    summary = reply.summary()
    assert summary is not None
    return [each.end - each.begin for each in summary.timeline if each.kind.name == kind]
