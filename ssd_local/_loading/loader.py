"""Checks that GGUF files can work together, places them on devices, and loads them."""

import logging
import os
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

from .._devices.hardware import Hardware
from .._devices.kernel_choice import prefer_our_kernels
from .._devices.passes import reduces_logits_from, wants_steady_shapes
from .._devices.placement import LayerSplit
from .._devices.placement_trials import PlacementTrials
from .._devices.report import describe
from .._errors import DeviceError, ModelError
from .._models import ModelName, locate
from .._models.header import Header
from .._models.heads import is_head_for, is_own_head, misfit, shares_weights
from .._native import core, forwarding_log
from .._options import Loading, Speculation
from .._progress import OnProgress, Progress, ignore_progress
from .._text.projector import Projector
from .._text.prompt import PromptEncoder
from .fit import best_fit, cells_for
from .loaded_model import LoadedModel
from .projector import load_projector, projector_for
from .prompt_stores import stamp

_OUT_OF_MEMORY = re.compile(r"\balloc|bad_alloc|\bmemory\b|mmap failed")

logger = logging.getLogger("ssd_local")


def read_model(path: Path, drafts_for: Header | None = None) -> Header:
    header = Header(path)
    if header.head and drafts_for:
        if reason := misfit(header, drafts_for):
            raise ModelError(
                f"{path} is {header.head_title} for another model: {reason}. "
                "Name the head that was made for this target, or a whole model."
            )
    elif what := header.what_else():
        raise ModelError(f"{path} is {what}. Name a whole language model instead.")
    if setting := header.impossible_setting():
        raise ModelError(f"{path} is damaged: {setting}. Fetch the file again.")
    return header


def _adapter_for(target: Header, name: ModelName) -> Path:
    adapter = Header(locate(name))
    if reason := adapter.misfit_as_adapter(target):
        raise ModelError(
            f"{adapter.path} cannot adapt {target.path.name}: {reason}. Name a GGUF adapter that "
            "was made for this model."
        )
    return adapter.path


class Loader:
    """Checks and places the models at once, and loads them when asked.

    If there are several drafts, each goes where the largest would. `placement` starts as the one of
    `candidates` that was fastest in earlier `trials`. With one candidate there are no trials.
    """

    def __init__(
        self, hardware: Hardware, target: Path, drafts: Sequence[Path], options: Loading, mode: str
    ) -> None:
        self._hardware = hardware
        self._options = options
        self._cores = hardware.machine.cores
        self._target = target
        self.drafts = drafts
        self.mode = mode

        header = read_model(target)
        self._adapter = None if options.lora is None else _adapter_for(header, options.lora)
        self._projector = projector_for(target, options.mmproj)
        others = [read_model(path, header) for path in drafts]
        self._heads = {other.path for other in others if is_head_for(other, header)}
        self._sharing = {other.path for other in others if shares_weights(other, header)}
        self._own_heads = {other.path for other in others if is_own_head(other, header)}
        self._origins = {each.path: stamp(each.path, self._adapter) for each in (header, *others)}
        self._origins[target] += ascii(options.rope) if options.rope else ""
        self._fit = best_fit(hardware.machine, header, others, options, bool(self._projector))
        for each in (header, *others):
            if "rope_factors_long.weight" in each.tensors:  # The cache's size decides their use.
                self._origins[each.path] += str(cells_for(options, self._fit.context, False))
        self.context = self._fit.context
        self.candidates = self._fit.candidates
        self.placement = self.candidates[0]
        self.trials: PlacementTrials | None = None
        if len(self.candidates) > 1 and len(drafts) == 1:
            devices = [(device.name, device.description) for device in hardware.machine.devices]
            setup = f"{devices!a}, {self._cores.physical} cores, {options.hardware}"
            self.trials = PlacementTrials(target, drafts[0], setup)
            self.placement = self.trials.best(self.candidates, mode)
        beside = self.placement.target.at_output()
        if self._sharing and self._sharing.issuperset(drafts):
            self.placement = replace(self.placement, draft=beside)
        asked = options.device_request("draft")
        is_elsewhere = not asked.is_automatic and not (asked.is_cpu and not beside.offloads)
        if self._sharing and is_elsewhere:
            raise ModelError(
                f"The head in {min(self._sharing).name} uses the target's weights, so it runs "
                "where the target does. Leave out draft_device and draft_gpu_layers."
            )

    def load(self, on_progress: OnProgress) -> LoadedModel:
        """Loads the target and its one draft. If the draft fails, the target goes on alone."""
        model, mode = self.load_target(on_progress), self.mode
        try:
            model = self.add_draft(model, self.drafts[0], on_progress) if self.drafts else model
        except (DeviceError, ModelError) as error:
            logger.warning("The target goes on without its draft. %s", error)
            model = replace(model, placement=replace(model.placement, draft=None))
            mode = Speculation(mode=mode).without_draft().mode

        kernels = {
            "target": model.target.kernels,
            "draft": model.draft.kernels if model.draft else "",
        }
        mode = "sd" if mode == "ssd" and not model.may_overlap else mode
        described = describe(model.placement, self._cores, self._options, mode, kernels)
        logger.info("Mode %s: %s.", mode, described)
        return model

    def load_target(
        self, on_progress: OnProgress = ignore_progress, kernels: str | None = None
    ) -> LoadedModel:
        options = self._options.updated({"kernels": kernels})
        target = self._load(self._target, self.placement.target, options, on_progress)
        encoder = PromptEncoder(target, options.chat_template, self._projector_of(target))
        origins = {"target": (self._target.stem, self._origins[self._target])}
        return LoadedModel(
            self._target, target, encoder, options, self.placement, self._cores, origins
        )

    def add_draft(
        self, model: LoadedModel, path: Path, on_progress: OnProgress = ignore_progress
    ) -> LoadedModel:
        """Returns a model that shares the target of `model`."""
        split, target, options = self.placement.draft, model.target, model.options
        assert split is not None
        if path in self._sharing:
            split = self.placement.target.at_output()
            options = options.replace(kernels="stock") if target.kernels == "stock" else options
        options = options.replace(from_disk=False, cache_type="f16")
        draft = self._load(
            path, split.resized(self._fit.draft_layers[path]), options, on_progress, target
        )
        is_alike = draft.is_head or draft.vocabulary.matches(target.vocabulary)
        encoder = None if is_alike else PromptEncoder(draft, is_for_a_draft=True)
        origins = {**model.origins, "draft": (path.stem, self._origins[path])}
        return replace(model, draft=draft, draft_encoder=encoder, origins=origins)

    def _projector_of(self, target: core.Model) -> Projector | None:
        if self._projector is None:
            return None
        local = (device for device, _ in self.placement.target.offloads if not device.worker)
        devices = [self._hardware.handle(device) for device in local]
        threads = self._cores.threads(self._options.threads)
        load = partial(load_projector, self._projector, target, devices, threads, self._pinned)
        return Projector(load, stamp(self._projector))

    @property
    def _pinned(self) -> Sequence[Sequence[int]]:
        options = self._options
        at_once = (options.threads or 0) + (options.draft_threads or 0)
        return self._cores.to_pin(at_once) if options.pin_threads else ()

    @cached_property
    def _prefers_ours(self) -> bool:
        return prefer_our_kernels()

    def _load(
        self,
        path: Path,
        split: LayerSplit,
        options: Loading,
        on_progress: OnProgress,
        drafts_for: core.Model | None = None,
    ) -> core.Model:
        def report(percent: float) -> None:
            on_progress(Progress("load", path.name, int(percent), 100))

        report(0)
        as_draft = drafts_for is not None
        head_for = drafts_for if path in self._heads else None
        if as_draft and path in self._own_heads:
            path = self._target
        expert_cache = self._fit.expert_cache if split.cpu_experts and not as_draft else 0
        is_mapped = options.from_disk or expert_cache > 0  # The cache copies experts as they lie.
        # llama.cpp may count more layers than the file shows, and would leave those to the CPU.
        scale = 1 if split.cpu_layers else 100
        weights = core.WeightsSettings(
            os.fsencode(path),
            [core.Offload(self._hardware.handle(to), scale * n) for to, n in split.offloads],
            split.cpu_experts,
            is_mapped,
            with_mtp_layers=head_for is not None if as_draft else bool(self._own_heads),
            is_locked=options.mlock,
        )
        tokens, prefix_cache = cells_for(options, self.context, as_draft and head_for is None)
        context = core.ContextSettings(
            tokens,
            is_draft=as_draft,
            threads=self._cores.threads(options.threads),
            cores=self._pinned,
            lora=b"" if as_draft else os.fsencode(self._adapter or ""),
            steady_shapes=wants_steady_shapes(split),
            prefix_cache=prefix_cache,
            q8_cache=options.cache_type == "q8_0",
            replies=options.parallel,
            reduces_from=reduces_logits_from(split),
            expert_cache=expert_cache,
            rope={} if as_draft and head_for is None else dict(options.rope),
            reads_pictures=bool(self._projector) and not as_draft,
        )
        may_be_ours = options.kernels == "auto" and split.uses_cpu and not is_mapped
        if is_too_wide := may_be_ours and path in self._fit.too_wide:
            logger.info("%s runs on llama.cpp's kernels: ours would need more memory.", path.name)
        ours = may_be_ours and not is_too_wide and self._prefers_ours
        share = 50 if ours else 99  # The rest of the progress is our repacking.
        try:
            with forwarding_log():
                model, why_stock = core.load(
                    weights, context, ours, lambda read: report(share * read), head_for
                )
        except ConnectionError as error:
            raise DeviceError(f"{path} does not load: {error}. Start it again.") from error
        except RuntimeError as error:
            raise ModelError(f"{path} does not load: {error}. {_remedy(error, split)}") from error
        report(100)
        if options.mlock and not model.lock_packed_weights():
            logger.warning("%s could not be locked in RAM. Raise `ulimit -l`.", path.name)
        if prefix_cache and model.is_recurrent and not as_draft:
            logger.warning(
                "%s has a recurrent state, so only its last text stays cached.", path.name
            )
        if why_stock:
            logger.info("%s runs on llama.cpp's kernels: %s.", path.name, why_stock)
        return model


def _remedy(error: RuntimeError, split: LayerSplit) -> str:
    if str(error).startswith("its adapter"):
        return "Name an adapter that was made for this very model, or fetch it again."
    if any(words in str(error) for words in ("cache type", "quantized V cache")):
        return "Leave out cache_type (--cache-type)."
    if "MoE cache" in str(error):
        return "Raise expert_cache (--expert-cache), or leave it out."
    if _OUT_OF_MEMORY.search(str(error)):
        return (
            f"Try a smaller context or model{', or offload fewer layers' * bool(split.offloads)}."
        )
    return "Fetch the file again, or choose another model."
