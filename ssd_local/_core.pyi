from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import NDArray

HEAD_KINDS: list[HeadKind]
LONGEST_DRAFT_TEXT: int
PARAMS_SIZES: tuple[int, int, int]

def take_log() -> list[str]: ...
def native_kernels() -> str | None: ...
def time_kernels() -> tuple[float, float]: ...
def quantize(
    source: bytes,
    destination: bytes,
    file_type: int,
    threads: int,
    on_tensor: Callable[[float], object],
) -> None: ...
def load(
    weights: WeightsSettings,
    context: ContextSettings,
    our_kernels: bool,
    progress: Callable[[float], None] | None = None,
    target: Model | None = None,
) -> tuple[Model, str]: ...
def read_header(path: bytes) -> Header: ...
def backends() -> dict[str, list[str]]: ...
def local_devices() -> list[Device]: ...
def processor_cores() -> list[ProcessorCore]: ...
def available_memory() -> int: ...
def serve(address: str, devices: Sequence[Device], threads: int) -> None: ...

class Header:
    def values(self, key: str) -> list[Any]: ...
    def tensor_bytes(self) -> dict[str, int]: ...
    def uncovered_matrices(self) -> dict[str, str]: ...
    def growth_when_packed(self) -> int: ...
    def main_type(self) -> str: ...

class ProcessorCore:
    cpus: list[int]
    rank: int

class DeviceKind:
    name: Literal["cpu", "gpu", "integrated", "accelerator"]

class DeviceProperties:
    description: str
    bus_id: str | None
    free: int
    total: int

class Device:
    name: str
    kind: DeviceKind
    def properties(self) -> DeviceProperties: ...

class Worker:
    def __init__(self, address: str, descriptor: int) -> None: ...
    def devices(self) -> list[Device]: ...
    def disconnect(self) -> None: ...

class Offload:
    def __init__(self, device: Device, layers: int) -> None: ...

class WeightsSettings:
    def __init__(
        self,
        path: bytes,
        offloads: Sequence[Offload] = ...,
        cpu_experts: int = 0,
        from_disk: bool = False,
        with_mtp_layers: bool = False,
        keeps_accents: bool = False,
        is_locked: bool = False,
    ) -> None: ...

class ContextSettings:
    def __init__(
        self,
        tokens: int,
        is_draft: bool = False,
        threads: int = 1,
        cores: Sequence[Sequence[int]] = ...,
        lora: bytes = b"",
        steady_shapes: bool = False,
        prefix_cache: int = 0,
        q8_cache: bool = False,
        replies: int = 1,
        reduces_from: int | None = None,
        expert_cache: int = 0,
        rope: Mapping[str, float] = ...,
        reads_pictures: bool = False,
    ) -> None: ...

class Bitmap:
    def __init__(self, width: int, height: int, rgb: bytes, digest: int) -> None: ...

class Picture:
    tokens: list[int]

class PlacedPicture:
    def __init__(self, before: int, picture: Picture) -> None: ...

class ProjectorSettings:
    def __init__(
        self, path: bytes, device: Device | None, threads: int, cores: Sequence[Sequence[int]]
    ) -> None: ...

class Projector:
    def __init__(self, settings: ProjectorSettings, target: Model) -> None: ...
    def lay_out(self, bitmap: Bitmap, index: int) -> Picture: ...

class DryRun:
    caches: list[int]
    scratch: int
    def __init__(
        self,
        header: Header,
        context: ContextSettings,
        our_kernels: bool,
        offloaded: bool,
        target: DryRun | None = None,
    ) -> None: ...

class HeadKind:
    name: str
    architectures: list[str]
    extends_its_target: bool
    target_width_key: str
    reads_cache_of: str

class SpecialToken:
    token: int
    spelling: str
    is_control: bool
    ends_turn: bool
    strips_left: bool
    strips_right: bool

class Vocabulary:
    bos: int | None
    eos: int | None
    sep: int | None
    adds_sep: bool
    adds_bos: bool
    adds_eos: bool
    size: int
    def spelling(self, token: int) -> str: ...
    def longest_spelling(self) -> int: ...
    def matches(self, other: Vocabulary) -> bool: ...
    def tokenize(self, text: bytes, control_tokens: bool) -> list[int]: ...
    def piece(self, token: int) -> bytes: ...
    def special_tokens(self) -> list[SpecialToken]: ...

class PieceIndex:
    def __init__(self, vocabulary: Vocabulary) -> None: ...
    def tokenize(self, text: bytes) -> list[int]: ...

class Grammar: ...

class GrammarCompiler:
    def __init__(self, vocabulary: Vocabulary, find_symbol: Callable[[str], int]) -> None: ...
    def compile(self, lark: str, forces_tokens: bool) -> Grammar: ...

class Model:
    def lock_packed_weights(self) -> bool: ...
    context: int
    parameters: float
    kernels: str
    saved_form: str
    is_recurrent: bool
    is_head: bool
    drafts_ahead: bool
    reused_graphs: int
    vocabulary: Vocabulary
    @property
    def metadata(self) -> dict[str, str]: ...
    def cached_lengths(self) -> list[int]: ...
    def logits(self, tokens: Sequence[int], batch: int, start: int = 0) -> NDArray[np.float32]: ...

class Encoder:
    @property
    def metadata(self) -> dict[str, str]: ...
    width: int
    kernels: str
    vocabulary: Vocabulary
    def __init__(
        self, weights: WeightsSettings, context: ContextSettings, our_kernels: bool, pooling: int
    ) -> None: ...
    def encode(self, inputs: Sequence[tuple[Sequence[int], int]]) -> NDArray[np.float32]: ...

class SimulatedTarget:
    longest_pass: int
    def __init__(self, target: Model) -> None: ...
    def load(self, text: Sequence[int]) -> None: ...
    def set_costs(self, pass_seconds: Sequence[float], row_seconds: float) -> None: ...

class _Enum:
    __members__: ClassVar[Mapping[str, Self]]
    name: str

class Mode(_Enum): ...
class FanOut(_Enum): ...
class Fallback(_Enum): ...
class Acceptance(_Enum): ...
class PassKind(_Enum): ...
class Section(_Enum): ...

class Marker:
    def __init__(self, source: Section, text: str, target: Section) -> None: ...

class Markup:
    def __init__(self, first: Section, markers: Sequence[Marker]) -> None: ...

class ThinkingBudget:
    def __init__(
        self, tokens: int, closing: Sequence[int], markup: Markup, spellings: Mapping[int, str]
    ) -> None: ...

class SpeculationOptions:
    def __init__(
        self,
        mode: Mode,
        lookahead: int,
        tree_width: int,
        branches: int,
        lookup: bool,
        fan_out: FanOut,
        fallback: Fallback,
        acceptance: Acceptance,
        saguaro_c: float,
        accept_top_k: int,
    ) -> None: ...

class Layout:
    def __init__(self, target_threads: int, draft_threads: int, overlapped: bool) -> None: ...

class ThreadLayouts:
    def __init__(
        self, layouts: Sequence[Layout], target_alone: int, draft_reads_early: bool
    ) -> None: ...

class DraftPrompt:
    def __init__(self, tokens: Sequence[int], stands_for: int) -> None: ...

class CallbackCall:
    @property
    def history(self) -> NDArray[np.intc]: ...
    @property
    def logits(self) -> NDArray[np.float32]: ...

class CallbackMailbox:
    def next(self, timeout: float) -> CallbackCall | None: ...
    def answer(self, logits: NDArray[np.float32] | None) -> None: ...

class Request:
    def __init__(
        self,
        prompt: Sequence[int],
        max_tokens: int,
        stop: Sequence[str],
        speculation: SpeculationOptions,
        threads: ThreadLayouts,
        wants_timeline: bool,
        logprobs: int | None,
        wants_logits: bool,
        draft_prompt: DraftPrompt,
        grammar: Grammar | None,
        spellings: Mapping[int, str],
        markup: Markup,
        callback: CallbackMailbox | None,
        pictures: Sequence[PlacedPicture],
    ) -> None: ...

class Sampling:
    def __init__(
        self,
        numbers: Mapping[str, float],
        seed: int,
        biases: Sequence[tuple[int, float]],
        dry_sequence_breakers: Sequence[str],
        thinking_budget: ThinkingBudget | None,
    ) -> None: ...

class Origin:
    name: Literal["branch", "draft", "lookup", "target"]

class Logprob:
    token: int
    piece: bytes
    logprob: float

class OutputToken:
    token: int
    piece: bytes
    origin: Origin
    logprobs: list[Logprob]
    logits: NDArray[np.float32]

class Chunk:
    tally: tuple[float, int, int, int, int] | None
    tokens: list[OutputToken]
    prompt_tokens_read: int | None
    text: bytes

class Finish:
    name: Literal["stop", "length", "cancelled"]

class Pass:
    kind: PassKind
    begin: float
    end: float
    tokens: int
    kept: int

class Summary:
    mode: Mode
    timeline: list[Pass]
    end_of_turn: int | None
    stop_string: str | None
    finish: Finish
    reproducible: bool
    cached_prompt_tokens: int
    first_token_seconds: float
    last_token_seconds: float
    rounds: int
    drafted_tokens: int
    accepted_tokens: int
    cache_hits: int
    cache_misses: int
    target_evaluations: int
    draft_evaluations: int
    draft_failure: str

class ReplyThread:
    ended: bool
    inherited: bool
    def cancel(self) -> None: ...
    def wait(self, timeout: float) -> bool: ...
    def await_output(self, timeout: float) -> None: ...
    def next(self) -> Chunk | None: ...
    def summary(self) -> Summary | None: ...

class DiskStore:
    def __init__(self, folder: bytes, most_bytes: int) -> None: ...
    def flush(self) -> None: ...

class PromptStores:
    def __init__(self, target: DiskStore | None, draft: DiskStore | None) -> None: ...

class Engine:
    def __init__(
        self,
        target: Model,
        draft: Model | None,
        simulated_target: SimulatedTarget | None,
        stores: PromptStores,
    ) -> None: ...
    @property
    def parallel(self) -> int: ...
    def start(self, request: Request, sampling: Sampling) -> ReplyThread: ...
    def reset(self) -> None: ...
