"""Every option, with its default and its check. `None` always means the default."""

import difflib
import json
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, Self

from .._errors import quoted
from .._limits import MOST_GRAMMAR_CHARACTERS, MOST_STOP_CHARACTERS, MOST_STOPS
from .checks import LARGEST_COUNT, Options, to_utf8

MODES = ("auto", "ar", "sd", "ssd")
KERNELS = ("auto", "stock")
FAN_OUTS = ("likelihood", "geometric", "uniform")
FALLBACKS = ("auto", "draft", "ngram", "none")
ACCEPTANCES = ("coupled", "rejection", "top-k")
# Options that mean something under one acceptance only.
ACCEPTANCE_OF = {"saguaro_c": "rejection", "accept_top_k": "top-k"}
USUAL_ACCEPT_TOP_K = 2
MAX_LOOKAHEAD = 32
MAX_BRANCHES = 32
MOST_LOGPROBS = 100
MOST_DEVICES = 14  # of a model: llama.cpp aborts beyond 16, and adds the CPU and BLAS
_PREFIXES = {"target": "", "draft": "draft_"}
_ADDRESS = re.compile(r"(?:\[([\w:.%]+)\]|([\w.-]+)):([0-9]{1,5})")


@dataclass(frozen=True)
class DeviceRequest:
    """Where a model was asked to run. What is left open is chosen."""

    devices: tuple[str, ...] = ()
    """In capitals."""
    layers: int | None = None

    @property
    def is_automatic(self) -> bool:
        return self == DeviceRequest()

    @property
    def is_cpu(self) -> bool:
        return self.layers == 0

    def allows(self, device: str) -> bool:
        return not self.is_cpu and (not self.devices or device.upper() in self.devices)


@dataclass(frozen=True)
class Loading(Options):
    """Fixed for an engine's life."""

    ctx_size: int = 4096
    prefix_cache: int | str = 0
    """Tokens, or `auto` for as many as the context has."""
    threads: int | None = None
    draft_threads: int | None = None
    pin_threads: bool = True
    device: str = "auto"
    draft_device: str = "auto"
    gpu_layers: int | None = None
    draft_gpu_layers: int | None = None
    rpc: str = ""
    kernels: str = "auto"
    chat_template: str | None = None

    def __post_init__(self) -> None:
        self._integer("ctx_size", 2)
        if self.prefix_cache != "auto":
            self._integer("prefix_cache", 0, LARGEST_COUNT // 2)
        self._choice("kernels", KERNELS)
        self._switch("pin_threads")
        for role, prefix in _PREFIXES.items():
            self._integer(f"{prefix}threads", 1)
            self._integer(f"{prefix}gpu_layers", -1)
            self._names(f"{prefix}device")
            self.device_request(role)
        self._names("rpc")
        for address in self.workers:
            split_address(address)
        if not isinstance(self.chat_template, str | None) or self.chat_template == "":
            raise ValueError(
                f"chat_template must be a template's text, not {quoted(self.chat_template)}"
            )

    @property
    def workers(self) -> list[str]:
        return self.rpc.split(",") if self.rpc else []

    def device_request(self, role: str) -> DeviceRequest:
        device_option, layers_option = _PREFIXES[role] + "device", _PREFIXES[role] + "gpu_layers"
        device, layers = getattr(self, device_option), getattr(self, layers_option)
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


@dataclass(frozen=True)
class Speculation(Options):
    """Given to an engine, and overridden per call."""

    mode: str = "auto"
    lookahead: int | None = None
    tree_width: int | None = None
    branches: int | None = None
    lookup: bool = True
    fan_out: str = "likelihood"
    fallback: str = "auto"
    acceptance: str = "coupled"
    saguaro_c: float = 1.0
    accept_top_k: int | None = None

    def __post_init__(self) -> None:
        self._choice("mode", MODES)
        self._integer("lookahead", 1, MAX_LOOKAHEAD)
        self._integer("tree_width", 1, MAX_LOOKAHEAD)
        self._integer("branches", 1, MAX_BRANCHES)
        self._switch("lookup")
        self._choice("fan_out", FAN_OUTS)
        self._choice("fallback", FALLBACKS)
        self._choice("acceptance", ACCEPTANCES)
        self._number("saguaro_c", 0, 1)
        self._integer("accept_top_k", 1)

        for name, acceptance in ACCEPTANCE_OF.items():
            if getattr(self, name) != getattr(Speculation, name) and self.acceptance != acceptance:
                raise ValueError(
                    f"{name} needs acceptance {acceptance!r}; add that, or leave it out"
                )
        if self.fallback == "ngram" and not self.lookup:
            raise ValueError("fallback 'ngram' needs the lookup; turn that on, or use 'auto'")

    def updated(self, options: Mapping[str, Any]) -> Self:
        """A change of acceptance leaves the old one's own option behind."""
        left_behind = {
            name: getattr(Speculation, name)
            for name, acceptance in ACCEPTANCE_OF.items()
            if options.get("acceptance") not in (None, acceptance)
        }
        return Options.updated(replace(self, **left_behind), options)

    def without_draft(self) -> "Speculation":
        """What is left of it when the draft does not load."""
        return Speculation(mode="ar" if self.mode == "ar" else "auto", lookup=self.lookup)

    def check_draft(self, has_draft: bool) -> None:
        needs_draft = {
            "mode": self.mode == "ssd"
            or (self.mode == "sd" and (not self.lookup or self.fallback == "none")),
            "fallback": self.fallback == "draft",
            "acceptance": self.acceptance == "top-k",
            "saguaro_c": self.saguaro_c != 1,
        }
        for name, needed in needs_draft.items():
            if needed and not has_draft:
                raise ValueError(
                    f"{name} {getattr(self, name)!r} needs a draft model; name one, or leave it out"
                )


@dataclass(frozen=True)
class Sampling(Options):
    """Per call. The meanings and defaults are llama.cpp's."""

    max_tokens: int | None = None
    temperature: float = 0.8
    top_k: int = 40
    top_p: float = 0.95
    min_p: float = 0.05
    repeat_penalty: float = 1.0
    presence_penalty: float = 0.0
    frequency_penalty: float = 0.0
    seed: int | None = None
    stop: Sequence[str] = ()
    penalize_prompt: bool = True
    logit_bias: Sequence[tuple[int, float]] = ()
    """Given as a mapping."""
    json_schema: str | None = None
    """Given as a mapping too."""
    grammar: str | None = None
    """Given as llama-cpp-python's `LlamaGrammar` too."""
    logprobs: int | None = None
    logits: bool = False

    def __post_init__(self) -> None:
        self._integer("max_tokens", 1, 2**63)
        self._number("temperature", 0, 1e6)
        self._integer("top_k", 0)
        self._number("top_p", 0, 1)
        self._number("min_p", 0, 1)
        self._number("repeat_penalty", 1e-6, 1e6)
        self._number("presence_penalty", -1e6, 1e6)
        self._number("frequency_penalty", -1e6, 1e6)
        self._integer("seed", 0, 2**64 - 1)
        self._switch("penalize_prompt")
        self._integer("logprobs", 0, MOST_LOGPROBS)
        self._switch("logits")
        self._check_stops()
        self._check_biases()
        self._check_constraint()

    def _check_stops(self) -> None:
        several = isinstance(self.stop, Iterable) and not isinstance(self.stop, str | Mapping)
        stops = tuple(islice(self.stop, MOST_STOPS + 1)) if several else (self.stop,)
        if len(stops) > MOST_STOPS:
            raise ValueError(f"stop takes at most {MOST_STOPS} strings; give fewer")
        for stop in stops:
            if not isinstance(stop, str) or not stop:
                raise ValueError(f"stop takes strings that are not empty, not {quoted(stop)}")
            if len(stop) > MOST_STOP_CHARACTERS:
                raise ValueError(
                    f"stop takes strings of at most {MOST_STOP_CHARACTERS} characters; shorten it"
                )
            to_utf8(stop, "a stop string")
        object.__setattr__(self, "stop", stops)

    def _check_biases(self) -> None:
        try:
            given: Mapping[Any, Any] = dict(self.logit_bias)
            # JSON has only strings for keys.
            biases = {int(str(token)): float(bias) for token, bias in given.items()}
        except (TypeError, ValueError, OverflowError):
            raise ValueError("logit_bias must map token ids to numbers, as in {15: -2.5}") from None
        for token, bias in biases.items():
            if token < 0 or not (abs(bias) <= 1e6 or bias == -math.inf):
                raise ValueError(
                    f"logit_bias has {token}: {bias}; ids begin at 0, and a bias is from -1e6 to "
                    "1e6, or minus infinity for a ban"
                )
        object.__setattr__(self, "logit_bias", tuple(biases.items()))

    def _check_constraint(self) -> None:
        schema: object = self.json_schema
        grammar = getattr(self.grammar, "_grammar", self.grammar)
        if schema is not None and grammar is not None:
            raise ValueError("json_schema and grammar both constrain the reply; give only one")
        if not isinstance(grammar, str | None):
            raise ValueError(f"grammar must be GBNF text, not {quoted(grammar)}")
        if not isinstance(schema, Mapping | str | None):
            raise ValueError(f"json_schema must be a dict or JSON text, not {quoted(schema)}")
        if isinstance(schema, Mapping):
            try:
                schema = json.dumps(dict(schema), ensure_ascii=False)
            except (TypeError, ValueError, RecursionError) as error:
                raise ValueError(f"json_schema cannot be written as JSON: {error}") from None
        if len(text := grammar or schema or "") > MOST_GRAMMAR_CHARACTERS:
            name = "grammar" if grammar else "json_schema"
            raise ValueError(f"{name} has over {MOST_GRAMMAR_CHARACTERS} characters; shorten it")
        to_utf8(text, "the grammar or schema")
        object.__setattr__(self, "grammar", grammar)
        object.__setattr__(self, "json_schema", schema)


def reject_unknown(options: Mapping[str, Any], *groups: type[Options]) -> None:
    known = [name for group in groups for name in group.names()]
    for name in options:
        if name in known:
            continue
        if name in Loading.names():
            raise TypeError(f"{name} is fixed when the models load; give it to Engine()")
        if name in Sampling.names():
            raise TypeError(f"{name} belongs to one reply; give it to generate() or stream()")
        similar = difflib.get_close_matches(name, known, n=1)
        hint = f"did you mean {similar[0]}?" if similar else f"there are {', '.join(known)}"
        raise TypeError(f"unknown option {name!r}; {hint}")


def flags_of(name: str) -> list[str]:
    """An option's spellings on the command line, the shortest first."""
    short = {"model": "-m", "draft": "-d", "ctx_size": "-c", "threads": "-t", "lookahead": "-k"}
    long = "--" + name.replace("_", "-")
    return [short[name], long] if name in short else [long]


def split_address(address: str) -> tuple[str, int]:
    match = _ADDRESS.fullmatch(address)
    if not match or not 0 < int(match[3]) < 2**16:
        raise ValueError(f"rpc takes HOST:PORT, such as 127.0.0.1:50052, not {quoted(address)}")
    return match[1] or match[2], int(match[3])
