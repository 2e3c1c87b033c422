"""The keywords that each public call takes, in the forms that callers may give them."""

import difflib
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypedDict

from .chat import Chat, Effort, Reasoning, ToolChoice
from .declaration import Option, Options
from .loading import CacheType, Kernels, Loading
from .sampling import Sampling
from .speculation import Acceptance, Fallback, FanOut, Mode, Speculation

if TYPE_CHECKING:
    from llama_cpp.llama_grammar import LlamaGrammar

DECLARED: dict[str, Option] = (
    Loading.declared | Speculation.declared | Sampling.declared | Chat.declared
)
FOR_MESSAGES = frozenset({"template_options", *Chat.declared})
"""The options that shape a prompt of messages. `Engine.encode` takes just these."""
# These map llama-cpp-python's names to ours.
_OTHER_NAMES = {
    "n_ctx": "ctx_size",
    "n_threads": "threads",
    "n_gpu_layers": "gpu_layers",
    "lora_path": "lora",
    "model_path": "the first argument",
}


class SpeculationOptions(TypedDict, total=False):
    mode: Mode | None
    lookahead: int | None
    tree_width: int | None
    branches: int | None
    lookup: bool | None
    fan_out: FanOut | None
    fallback: Fallback | None
    acceptance: Acceptance | None
    saguaro_c: float | None
    accept_top_k: int | None


class EncoderOptions(TypedDict, total=False):
    ctx_size: int | Literal["auto"] | None
    kernels: Kernels | None
    threads: int | None
    device: str | Sequence[str] | None
    gpu_layers: int | None


ENCODER_OPTIONS = tuple(EncoderOptions.__annotations__)


class EngineOptions(SpeculationOptions, EncoderOptions, total=False):
    prefix_cache: int | Literal["auto"] | None
    parallel: int | None
    cache_dir: str | os.PathLike[str] | None
    cache_bytes: int | None
    cache_type: CacheType | None
    draft_threads: int | None
    pin_threads: bool | None
    draft_device: str | Sequence[str] | None
    draft_gpu_layers: int | None
    cpu_experts: int | Literal["all"] | None
    expert_cache: int | None
    from_disk: bool | None
    mlock: bool | None
    rope: Mapping[str, float] | None
    rpc: str | Sequence[str] | None
    lora: str | os.PathLike[str] | None
    mmproj: str | os.PathLike[str] | None
    chat_template: str | None


class _OwnChatOptions(TypedDict, total=False):
    parallel_tool_calls: bool | None
    think: bool | None
    reasoning: Reasoning | None
    reasoning_effort: Effort | None
    reasoning_budget: int | None
    continue_final_message: bool | None


class ChatOptions(_OwnChatOptions, total=False):
    tools: Sequence[Mapping[str, Any]] | None
    tool_choice: ToolChoice | Mapping[str, Any] | None


class CompletionOptions(_OwnChatOptions, SpeculationOptions, total=False):
    """Those that llama-cpp-python's methods do not already name."""

    json_schema: Mapping[str, Any] | str | None
    repeat_last_n: int | None
    count_last_n: int | None
    dry_multiplier: float | None
    dry_base: float | None
    dry_allowed_length: int | None
    dry_penalty_last_n: int | None
    dry_sequence_breakers: str | Sequence[str] | None
    xtc_probability: float | None
    xtc_threshold: float | None
    penalize_prompt: bool | None
    logits: bool | None


class CallOptions(CompletionOptions, ChatOptions, total=False):
    max_tokens: int | None
    temperature: float | None
    top_k: int | None
    top_p: float | None
    min_p: float | None
    typical_p: float | None
    repeat_penalty: float | None
    presence_penalty: float | None
    frequency_penalty: float | None
    seed: int | None
    stop: str | Sequence[str] | None
    logit_bias: Mapping[int, float] | Mapping[str, float] | None
    logprobs: int | None
    grammar: "str | LlamaGrammar | None"


def reject_unknown(options: Iterable[str], *groups: type[Options]) -> None:
    known = [name for group in groups for name in group.declared]
    for name in options:
        if name in known:
            continue
        if name in Loading.declared:
            raise TypeError(f"{name} is fixed when the models load; give it to Engine()")
        if name in Sampling.declared | Chat.declared:
            raise TypeError(f"{name} belongs to one reply; give it to generate() or stream()")
        if name in _OTHER_NAMES:
            raise TypeError(
                f"unknown option {name!r}; did you mean {_OTHER_NAMES[name]}? "
                "ssd_local.Llama takes llama-cpp-python's names"
            )
        similar = difflib.get_close_matches(name, known, n=1)
        hint = f"did you mean {similar[0]}?" if similar else f"there are {', '.join(known)}"
        raise TypeError(f"unknown option {name!r}; {hint}")
