"""The flags that commands share. Their checks and defaults are the Python options' own."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any, TypeVar

import click

from .._errors import Error
from .._models import ModelName, Pair, choose_pair, locate
from .._options import (
    ACCEPTANCES,
    FALLBACKS,
    FAN_OUTS,
    KERNELS,
    MODES,
    USUAL_ACCEPT_TOP_K,
    Loading,
    Sampling,
    Speculation,
    flags_of,
)
from .._progress import OnProgress
from .._text.files import read_text
from .._text.grammar import grammar_of

INTERRUPTED = 130
_FILE = click.Path(path_type=Path)

Command = TypeVar("Command", bound=Callable[..., Any])
Decorator = Callable[[Any], Any]


def with_options(*options: Decorator) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


@contextmanager
def as_usage_error() -> Iterator[None]:
    try:
        yield
    except Error:  # one is a ValueError too
        raise
    except ValueError as error:
        raise click.UsageError(str(error)) from error


def engine_options(
    model: str | None, draft: str | None, options: Mapping[str, Any]
) -> tuple[Pair, Loading, Speculation]:
    """Checked as `Engine` would, before anything is imported or fetched."""
    with as_usage_error():
        pair = choose_pair(model, draft)
        loading = Loading().updated(options)
        loading.device_requests(pair.draft is not None)
        speculation = Speculation().updated(options)
        speculation.check_draft(pair.draft is not None)
    return pair, loading, speculation


def read_sampling(defaults: Sampling, options: Mapping[str, Any]) -> Sampling:
    files = {name: options.get(name) for name in ("json_schema", "grammar")}
    texts = {name: read_text(path) for name, path in files.items() if path is not None}
    with as_usage_error():
        sampling = defaults.updated({**options, **texts})
    try:
        grammar_of(sampling)
    except ValueError as error:
        raise click.ClickException(
            f"{files['json_schema'] or files['grammar']}: {error}"
        ) from error
    return sampling


def parse_value(text: str) -> Any:
    """JSON if it is that, and otherwise the text itself."""
    try:
        return json.loads(text.lower() if text in ("True", "False") else text)
    except (ValueError, RecursionError):
        return text


def show_progress() -> AbstractContextManager[OnProgress]:
    from .progress import ProgressDisplay  # rich is slow to import

    return ProgressDisplay()


def fetch(name: ModelName) -> Path:
    with show_progress() as on_progress:
        return locate(name, on_progress)


def _option(*names: str, text: str, default: object = None, **details: Any) -> Decorator:
    suffix = "" if default is None else f"  [default: {default}]"
    return click.option(*names, help=text + suffix, **details)


MODELS = (
    _option(
        "-m",
        "--model",
        text="The target: a .gguf file, owner/repo[:QUANT] on Hugging Face, or a pair.",
        default="smollm2",
    ),
    _option(
        "-c", "--ctx-size", type=int, text="Tokens of prompt plus reply.", default=Loading.ctx_size
    ),
    _option(
        "--kernels",
        type=click.Choice(KERNELS),
        text="'stock' uses llama.cpp's own only.",
        default=Loading.kernels,
    ),
    _option(
        "--rpc",
        multiple=True,
        metavar="HOST:PORT",
        text="A worker, whose devices become RPC0, RPC1 and so on. Repeatable.",
    ),
    _option(
        "--pin-threads", type=bool, text="Separate cores for each model: on or off.", default="on"
    ),
)
DRAFT = _option("-d", "--draft", text="The draft, named like the target; 'none' drops a pair's.")
PLACEMENT = (
    _option("--device", text="The target's: cpu, or names such as CUDA0,CUDA1.", default="auto"),
    _option("--draft-device", text="The draft's.", default="auto"),
    _option("--gpu-layers", type=int, text="Layers to offload; -1 is all.", default="all that fit"),
    _option("--draft-gpu-layers", type=int, text="The same, of the draft."),
)

_CHOSEN = "chosen while running"
_TUNABLE: dict[str, tuple[click.ParamType[Any], str, object]] = {
    "threads": (click.INT, "CPU threads of the target.", None),
    "draft_threads": (click.INT, "CPU threads of the draft.", None),
    "mode": (
        click.Choice(MODES),
        "ar: plain. sd: draft, then verify. ssd: draft during verification.",
        Speculation.mode,
    ),
    "lookahead": (click.INT, "Most draft tokens a round.", _CHOSEN),
    "tree_width": (click.INT, "Most rival tokens at one position; 1 sends chains.", _CHOSEN),
    "branches": (click.INT, "Most outcomes prepared a round.", _CHOSEN),
    "lookup": (click.BOOL, "Also propose what followed the same words earlier: on or off.", "on"),
    "fan_out": (click.Choice(FAN_OUTS), "How the outcomes are chosen.", Speculation.fan_out),
    "fallback": (click.Choice(FALLBACKS), "The proposal after a miss.", Speculation.fallback),
    "acceptance": (
        click.Choice(ACCEPTANCES),
        "Which draft tokens are kept. top-k changes the output.",
        Speculation.acceptance,
    ),
    "saguaro_c": (click.FLOAT, "Saguaro sampling's C, for rejection; 1 is off.", 1),
    "accept_top_k": (click.INT, "The k of top-k acceptance.", USUAL_ACCEPT_TOP_K),
}


class _Several(click.ParamType[list[Any]]):
    """Values separated by commas."""

    name = "list"

    def __init__(self, kind: click.ParamType[Any]) -> None:
        self._kind = kind

    def get_metavar(self, param: click.Parameter, ctx: click.Context) -> str:
        return f"{self._kind.get_metavar(param, ctx) or self._kind.name.upper()},..."

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return [self._kind.convert(item.strip(), param, ctx) for item in value.split(",")]


def tunable_options(as_lists: bool, names: Iterable[str] = _TUNABLE) -> Iterator[Decorator]:
    for name in names:
        kind, text, default = _TUNABLE[name]
        yield _option(
            *flags_of(name),
            type=_Several(kind) if as_lists else kind,
            text=text,
            default="all that apply" if as_lists and name == "mode" else default,
        )


ENGINE = (
    DRAFT,
    *MODELS,
    *PLACEMENT,
    _option("--chat-template", type=_FILE, text="A Jinja file to use in place of the model's."),
    _option(
        "--template-option",
        multiple=True,
        metavar="NAME=VALUE",
        text="For the chat template, as enable_thinking=false. Repeatable.",
    ),
    *tunable_options(as_lists=False),
)
_CONSTRAINTS = (
    _option("--json-schema", type=_FILE, text="A file with a JSON schema that replies must fit."),
    _option("--grammar", type=_FILE, text="A file with a GBNF grammar that replies must fit."),
)


def sampling_options(defaults: Sampling, constraints: bool = True) -> tuple[Decorator, ...]:
    def option(*names: str, kind: type, text: str) -> Decorator:
        name = names[-1].lstrip("-").replace("-", "_")
        return _option(*names, type=kind, text=text, default=getattr(defaults, name))

    return (
        option("-n", "--max-tokens", kind=int, text="Most tokens in a reply."),
        option("--temp", "temperature", kind=float, text="Temperature; 0 is greedy."),
        option("--top-k", kind=int, text="Keep the k likeliest tokens; 0 keeps all."),
        option("--top-p", kind=float, text="Keep the likeliest tokens up to this total."),
        option("--min-p", kind=float, text="Drop tokens below this share of the likeliest."),
        option("--repeat-penalty", kind=float, text="Over the last 64 tokens, like the next two."),
        option("--presence-penalty", kind=float, text="Taken from the logit of a recent token."),
        option("--frequency-penalty", kind=float, text="The same, for each time it occurred."),
        option("--seed", kind=int, text="The same seed gives the same reply."),
        _option("--stop", multiple=True, text="End the reply before this text. Repeatable."),
        *(_CONSTRAINTS if constraints else ()),
    )
