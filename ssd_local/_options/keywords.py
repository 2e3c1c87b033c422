"""Which groups of options each public call takes."""

import difflib
from collections.abc import Mapping
from typing import Any

from .chat import Chat, ChatOptions, OwnChatOptions
from .declaration import Option, Options
from .loading import Loading, LoadingOptions
from .sampling import OwnSamplingOptions, Sampling, SamplingOptions
from .speculation import Speculation, SpeculationOptions

DECLARED: dict[str, Option] = (
    Loading.declared | Speculation.declared | Sampling.declared | Chat.declared
)
FOR_MESSAGES = frozenset({"template_options", *Chat.declared})
"""The options that shape a prompt of messages. `Engine.encode` takes just these."""
# llama-cpp-python's, and ours for them.
_OTHER_NAMES = {
    "n_ctx": "ctx_size",
    "n_threads": "threads",
    "n_gpu_layers": "gpu_layers",
    "lora_path": "lora",
    "model_path": "the first argument",
}


class EngineOptions(LoadingOptions, SpeculationOptions, total=False):
    pass


class CallOptions(SamplingOptions, ChatOptions, SpeculationOptions, total=False):
    pass


class CompletionOptions(OwnSamplingOptions, OwnChatOptions, SpeculationOptions, total=False):
    """Those that llama-cpp-python's methods do not already name."""


def reject_unknown(options: Mapping[str, Any], *groups: type[Options]) -> None:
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
