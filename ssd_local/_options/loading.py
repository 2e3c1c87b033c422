"""The options that are fixed for an engine's life."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from msgspec import Meta

from .._errors import quoted
from .declaration import Flag, Options, Parser, option
from .kinds import LARGEST_COUNT, Count, CountOrAll, Positive, checked

Kernels = Literal["auto", "stock"]
CacheType = Literal["f16", "q8_0"]

MOST_DEVICES = 14  # llama.cpp aborts beyond 16 for a model, and adds the CPU and BLAS itself.
MOST_REPLIES = 16  # This is kMaxReplies in the extension.
_PREFIXES = {"target": "", "draft": "draft_"}
_ADDRESS = re.compile(r"(?:\[([\w:.%]+)\]|([\w.-]+)):([0-9]{1,5})")
_BY_CORES = "chosen from the cores"
_YARN = ("yarn_ext_factor", "yarn_attn_factor", "yarn_beta_fast", "yarn_beta_slow")
ROPE_SETTINGS: dict[str, object] = {
    "rope_scaling_type": Annotated[int, Meta(ge=-1, le=3)],
    **dict.fromkeys(("rope_freq_base", "rope_freq_scale"), Annotated[float, Meta(ge=0, le=1e30)]),
    **dict.fromkeys(_YARN, Annotated[float, Meta(ge=-1, le=1e30)]),
    "yarn_orig_ctx": Count,
}


def _template(_: str, text: object) -> str:
    if not isinstance(text, str) or not text:
        raise ValueError(f"chat_template must be a template's text, not {quoted(text)}")
    return text


def _file(option: str, name: object) -> object:
    if not isinstance(name, str | os.PathLike) or name == "":
        raise ValueError(f"{option} must be a path or a name, not {quoted(name)}")
    return name


def _folder(_: str, path: object) -> object:
    if not isinstance(path, str | os.PathLike) or path == "" or "\0" in os.fsdecode(path):
        raise ValueError(f"cache_dir must be a folder's path, not {quoted(path)}")
    return path


def _names(name: str, given: Any) -> str:
    """Takes a list, or a string with commas, and gives the string."""
    items = given if isinstance(given, list | tuple) else [given]
    if not all(isinstance(item, str) for item in items):
        raise ValueError(f"{name} must be {_NAMES.takes}, not {quoted(given)}")
    names = [part.strip() for item in items for part in item.split(",")]
    return ",".join(dict.fromkeys(filter(None, names)))


def _rope(_: str, given: Any) -> tuple[tuple[str, float], ...]:
    if not isinstance(given, Mapping) and given != ():
        raise ValueError(f"rope must be a dict, not {quoted(given)}")
    if unknown := [name for name in given if name not in ROPE_SETTINGS]:
        raise ValueError(f"rope takes {', '.join(ROPE_SETTINGS)}; not {quoted(unknown[0])}")
    return tuple((n, checked(n, given[n], kind)) for n, kind in ROPE_SETTINGS.items() if n in given)


_NAMES = Parser(_names, "a string or a list of strings")
_SPEED_OPTIONS = (
    *("kernels", "threads", "draft_threads", "rpc"),
    *("device", "gpu_layers", "draft_device", "draft_gpu_layers"),
    *("cpu_experts", "expert_cache", "from_disk"),
)


@dataclass(frozen=True)
class DeviceRequest:
    """Where a model was asked to run. What is left open is chosen."""

    devices: tuple[str, ...] = ()
    """The names are in capitals."""
    layers: int | None = None

    @property
    def is_automatic(self) -> bool:
        return self == DeviceRequest()

    @property
    def is_cpu(self) -> bool:
        return self.layers == 0

    def allows(self, device: str) -> bool:
        return not self.is_cpu and (not self.devices or device.upper() in self.devices)


class Loading(Options):
    ctx_size: Annotated[int, Meta(ge=2, le=LARGEST_COUNT)] | Literal["auto"] = option(
        "auto",
        "Tokens of prompt plus reply; auto is the trained length, as far as memory allows.",
        flag=Flag("-c", metavar="TOKENS"),
    )
    prefix_cache: Annotated[int, Meta(ge=0, le=LARGEST_COUNT // 2)] | Literal["auto"] = option(
        0,
        "Tokens of earlier conversations that stay cached; auto is the context's size, or at most "
        "8192 beside parallel replies.",
        flag=Flag(metavar="TOKENS"),
    )
    parallel: Annotated[int, Meta(ge=1, le=MOST_REPLIES)] = option(
        1, "Most replies at once. They share the cache."
    )
    cache_dir: str | os.PathLike[str] | None = option(
        None,
        "Where read prompts are kept between runs.",
        "the user's cache folder for a command, and nowhere in Python",
        Flag(metavar="FOLDER"),
        Parser(_folder, "a path"),
    )
    cache_bytes: Annotated[int, Meta(ge=0, le=2**62)] = option(
        8 * 10**9, "The most that the kept prompts may take; 0 keeps none."
    )
    cache_type: CacheType = option("f16", "Of the target's KV cache; q8_0 takes about half.")
    kernels: Kernels = option("auto", "stock uses llama.cpp's own only.")
    threads: Positive | None = option(None, "CPU threads of the target.", _BY_CORES, Flag("-t"))
    draft_threads: Positive | None = option(None, "CPU threads of the draft.", _BY_CORES)
    pin_threads: bool = option(True, "Separate cores for models that work at once.")
    device: str = option(
        "auto", "The target's devices: cpu, or names such as CUDA0,CUDA1.", parser=_NAMES
    )
    draft_device: str = option("auto", "The draft's devices.", parser=_NAMES)
    gpu_layers: CountOrAll | None = option(
        None, "Layers of the target to offload; -1 is all.", "all that fit"
    )
    draft_gpu_layers: CountOrAll | None = option(
        None, "Layers of the draft to offload.", "all that fit"
    )
    cpu_experts: Count | Literal["all"] | None = option(
        None,
        "Layers of the target whose experts stay in RAM.",
        "what is needed to fit",
        Flag(metavar="LAYERS"),
    )
    expert_cache: Annotated[int, Meta(ge=0, le=2**50)] = option(
        0,
        "Bytes of the GPU for the most used of the experts that are in RAM.",
        flag=Flag(metavar="BYTES"),
    )
    from_disk: bool = option(
        False, "Read the target from its file, so that it may outgrow the RAM."
    )
    mlock: bool = option(False, "Lock the weights in RAM, as far as the system allows.")
    rope: tuple[tuple[str, float], ...] = option(
        (),
        "llama.cpp's `rope_` and `yarn_` settings for the target, by name. With any of them, "
        "`ctx_size` may pass the trained length.",
        "the model's",
        None,
        Parser(_rope, "a dict"),
    )
    rpc: str = option(
        "",
        "Workers, as HOST:PORT. Their devices become RPC0, RPC1 and so on.",
        flag=Flag(metavar="HOST:PORT", repeats=True),
        parser=_NAMES,
    )
    lora: str | os.PathLike[str] | None = option(
        None,
        "A LoRA adapter for the target, as a .gguf file.",
        flag=Flag(metavar="FILE"),
        parser=Parser(_file, "a path or a name"),
    )
    mmproj: str | os.PathLike[str] | None = option(
        None,
        "The target's projector for pictures, as a .gguf file, or none.",
        "the one beside the model",
        Flag(metavar="FILE"),
        Parser(_file, "a path or a name"),
    )
    chat_template: str | None = option(
        None,
        "A Jinja template for the messages.",
        "the model's",
        Flag(names_a_file=True),
        Parser(_template, "text"),
    )

    def _check_together(self) -> None:
        for role in _PREFIXES:
            self.device_request(role)
        if self.mlock and self.from_disk:
            raise ValueError("mlock keeps the weights in RAM, and from_disk does not; give one")
        for address in self.workers:
            split_address(address)

    @property
    def workers(self) -> list[str]:
        return self.rpc.split(",") if self.rpc else []

    @property
    def hardware(self) -> str:
        """A saved measurement holds only while this stays the same."""
        return ", ".join(f"{name}={self[name]!r}" for name in _SPEED_OPTIONS)

    def device_request(self, role: str) -> DeviceRequest:
        device_option, layers_option = _PREFIXES[role] + "device", _PREFIXES[role] + "gpu_layers"
        device, layers = self[device_option], self[layers_option]
        names = tuple(dict.fromkeys(device.upper().split(",")))
        if names == ("",) or (len(names) > 1 and {"AUTO", "CPU"} & set(names)):
            raise ValueError(
                f"{device_option} must be 'auto', 'cpu', or names such as 'CUDA0,CUDA1', "
                f"not {quoted(device)}"
            )
        if len(names) > MOST_DEVICES:
            raise ValueError(f"{device_option} takes at most {MOST_DEVICES} devices")
        if names != ("AUTO",) and layers is not None and (layers == 0) != (names == ("CPU",)):
            raise ValueError(
                f"{device_option} {quoted(device)} contradicts {layers_option} {layers}; "
                "leave one out"
            )
        if names == ("CPU",):
            return DeviceRequest(layers=0)
        return DeviceRequest(
            () if names == ("AUTO",) else names, LARGEST_COUNT if layers == -1 else layers
        )

    def device_requests(self, has_draft: bool) -> list[DeviceRequest]:
        draft = self.device_request("draft")
        if not (has_draft or draft.is_automatic or draft.is_cpu):
            option = "draft_device" if draft.devices else "draft_gpu_layers"
            raise ValueError(f"{option} needs a draft model; name one, or leave it out")
        return (
            [self.device_request("target"), draft] if has_draft else [self.device_request("target")]
        )


def split_address(address: str) -> tuple[str, int]:
    match = _ADDRESS.fullmatch(address)
    if not match or not 0 < int(match[3]) < 2**16:
        raise ValueError(f"rpc takes HOST:PORT, such as 127.0.0.1:50052, not {quoted(address)}")
    return match[1] or match[2], int(match[3])
