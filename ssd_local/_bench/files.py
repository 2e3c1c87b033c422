"""Compares model files: their size, memory and speed, and their divergence from the first."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import cycle, islice

import numpy as np
from numpy.typing import NDArray

from .._devices.hardware import Hardware
from .._models import ModelName, locate
from .._models.gguf_file import QUANTIZATION, shards
from .._models.header import Header
from .._options import Sampling
from .conditions import OtherPrograms, describe_machine
from .divergence import Divergence, Reference, are_one_model
from .engines import Engines, MeasuredReply
from .figures import Estimate, Speed, tokens_and_seconds
from .measure import with_progress
from .memory import peak_bytes
from .prompts import Task
from .settings import Setting

PROMPT_TOKENS = 512
_PREFILLS = 4
_MEMORY_PER_BYTE = 1.5  # A loaded model takes at most about this much for each byte of its files.


@dataclass(frozen=True)
class FileRow:
    model: str
    label: str
    """This is only the quantization, where nothing else tells the names apart."""
    path: str
    quantization: str
    draft: str | None
    placement: str
    bytes: int
    peak_memory_bytes: int | None
    prompt_tokens_per_second: Estimate
    tokens_per_second: Estimate
    speedup: Estimate | None
    """This is the speed of writing over the first file's."""
    divergence: Divergence | None
    """The first file has none, and neither has a file of another model."""


@dataclass(frozen=True)
class FileComparison:
    models: list[FileRow]
    setting: str
    machine: str
    others_share: float


@dataclass(eq=False)
class Contender:
    name: str
    label: str
    setting: Setting
    engines: Engines
    header: Header
    replies: list[MeasuredReply] = field(default_factory=list)
    prefills: list[tuple[int, float]] = field(default_factory=list)


class FileBench:
    """The files take turns on each prompt if all fit in memory, and otherwise on each round."""

    def __init__(self, hardware: Hardware, named: Mapping[str, tuple[ModelName, Setting]]) -> None:
        self._all = []
        for (name, (model, setting)), label in zip(named.items(), _labels(named), strict=True):
            drafts = [] if setting.draft is None else [setting.draft]
            engines = Engines(hardware, model, drafts, setting.loading)
            self._all.append(Contender(name, label, setting, engines, Header(locate(model))))
        needed = _MEMORY_PER_BYTE * sum(map(_bytes_with_draft, self._all))
        is_on_cpu = all(each.engines.placement.on_cpu for each in self._all)
        self._all_fit = is_on_cpu and needed < hardware.machine.free_ram
        self._warm: set[Contender] = set()

    def compare(self, tasks: Sequence[Task], sampling: Sampling, repeats: int) -> FileComparison:
        longest = max((task.prompt for task in tasks), key=len)
        memory = [
            peak_bytes(each.engines.model, each.setting, longest, sampling)
            if each.engines.placement.on_cpu
            else None
            for each in with_progress(self._all, "measuring memory")
        ]
        others = OtherPrograms()
        for each, index in with_progress([*self._turns(len(tasks), repeats)], "measuring writing"):
            each.replies.append(
                self._ready(each).reply(each.setting, tasks[index].prompt, sampling)
            )
        for each, _ in with_progress([*self._turns(_PREFILLS, repeats)], "measuring reading"):
            text = cycle(token for reply in each.replies for token in reply.prompt + reply.tokens)
            each.prefills.append(
                self._ready(each).prefill(each.setting, [*islice(text, PROMPT_TOKENS)])
            )
        others_share = others.share()

        first = self._all[0]
        divergences = self._divergences([r for r in first.replies[: len(tasks)] if r.tokens])
        rows = [
            _row(each, first, peak, divergences.get(each))
            for each, peak in zip(self._all, memory, strict=True)
        ]
        return FileComparison(rows, first.setting.description, describe_machine(), others_share)

    def _turns(self, count: int, repeats: int) -> Iterator[tuple[Contender, int]]:
        """Each round has `count` steps for each file, and another file goes first each time."""
        steps: list[Iterable[int]] = (
            [[i] for i in range(count)] if self._all_fit else [range(count)]
        )
        for turn, indices in enumerate(steps * repeats):
            for place in range(len(self._all)):
                each = self._all[(turn + place) % len(self._all)]
                yield from ((each, index) for index in indices)

    def _ready(self, contender: Contender) -> Engines:
        if contender not in self._warm:
            while self._warm and not self._all_fit:
                self._warm.pop().engines.unload()
            # The first pass pays for page faults.
            contender.engines.reply(contender.setting, "Hello", Sampling(max_tokens=4))
            self._warm.add(contender)
        return contender.engines

    def _divergences(self, replies: Sequence[MeasuredReply]) -> dict[Contender, Divergence]:
        """Every file of the first one's model reads that one's replies."""

        def logits(contender: Contender) -> Iterator[NDArray[np.float32]]:
            for reply in with_progress(replies, f"scoring {contender.name}"):
                yield self._ready(contender).logits(contender.setting, reply.prompt, reply.tokens)

        first, *rest = self._all
        alike = [each for each in rest if replies and are_one_model(first.header, each.header)]
        references = [Reference.of(rows) for rows in logits(first)] if alike else []
        return {
            each: Divergence.of([*map(Reference.compare, references, logits(each))])
            for each in alike
        }


def _labels(names: Collection[str]) -> list[str]:
    types = [found[0] for name in names if (found := QUANTIZATION.search(name.upper()))]
    stems = {QUANTIZATION.sub("", name.upper()) for name in names}
    return types if len(stems) == 1 and len(set(types)) == len(names) else [*names]


def _bytes_with_draft(contender: Contender) -> int:
    draft = contender.setting.draft
    return contender.header.size + (0 if draft is None else Header(locate(draft)).size)


def _row(
    each: Contender, first: Contender, peak: int | None, divergence: Divergence | None
) -> FileRow:
    speed = Speed.against(first.replies, each.replies)
    draft = each.setting.draft
    return FileRow(
        model=each.name,
        label=each.label,
        path=str(each.header.path),
        quantization=each.header.quantization,
        draft=None if draft is None else str(draft),
        placement=str(each.engines.placement),
        bytes=sum(path.stat().st_size for path in shards(each.header.path)),
        peak_memory_bytes=peak,
        prompt_tokens_per_second=Estimate.of(np.array(each.prefills)),
        tokens_per_second=Estimate.of(tokens_and_seconds(each.replies)),
        speedup=Estimate(speed.speedup, speed.speedup_interval) if speed.speedup else None,
        divergence=divergence,
    )
