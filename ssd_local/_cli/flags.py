"""Turns declared options into flags, and lists those that commands share."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar

import click
from click.shell_completion import CompletionItem
from msgspec import inspect

from .._models.names import catalogue
from .._models.store import converted_names
from .._options import Chat, Loading, Sampling, Speculation
from .._options.declaration import Option, Options
from .._options.kinds import alternatives

Command = TypeVar("Command", bound=Callable[..., Any])
Decorator = Callable[[Any], Any]


def with_flags(*flags: Decorator) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for flag in reversed(flags):
            command = flag(command)
        return command

    return decorate


class _Several(click.ParamType[list[Any]]):
    """Values separated by commas."""

    name = "list"

    def __init__(self, kind: click.ParamType[Any]) -> None:
        self._kind = kind

    def get_metavar(self, param: click.Parameter, ctx: click.Context) -> str:
        return f"{self._kind.get_metavar(param, ctx) or self._kind.name.upper()},..."

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return [self._kind.convert(item.strip(), param, ctx) for item in value.split(",")]


def flags_for(
    defaults: Options, names: Iterable[str] | None = None, as_lists: bool = False
) -> list[Decorator]:
    """A flag that is not given is `None`. `defaults` only supplies the values shown in the help."""
    chosen = defaults if names is None else names
    return [_flag(defaults, name, as_lists) for name in chosen if defaults.declared[name].flag]


def _flag(defaults: Options, name: str, as_list: bool) -> Decorator:
    option, value = defaults.declared[name], defaults[name]
    flag = option.flag
    assert flag is not None
    if flag.long and "/" in flag.long:
        help = f"{option.help}  [default: {option.default_means}]"
        return click.option(flag.long, name, default=None, help=help)
    kind = click.Path(path_type=Path) if flag.names_a_file else _type_for(option)
    text = option.help + " On or off." * (kind is click.BOOL) + " Repeatable." * flag.repeats
    text += " Read from a file." * flag.names_a_file
    if as_list and name == "mode":
        value = "all that apply"
    elif isinstance(value, bool):
        value = "on" if value else "off"
    if (shown := option.default_means if value is None else value) not in (None, (), ""):
        text += f"  [default: {shown}]"
    return click.option(
        *option.flags(name),
        name,
        type=_Several(kind) if as_list else kind,
        multiple=flag.repeats,
        metavar=flag.metavar,
        help=text,
    )


def _type_for(option: Option) -> click.ParamType[Any]:
    """It only parses. The option's own check follows, so that every interface says the same."""
    match [] if option.parser else alternatives(option.kind):
        case [inspect.LiteralType(values=choices)]:
            return click.Choice(choices)
        case [inspect.IntType(), inspect.LiteralType(values=words)]:
            return click.types.FuncParamType(lambda text: text if text in words else int(text))
        case [inspect.IntType()]:
            return click.INT
        case [inspect.FloatType()]:
            return click.FLOAT
        case [inspect.BoolType()]:
            return click.BOOL
    return click.STRING


def complete_model(_: click.Context, __: click.Parameter, start: str) -> list[CompletionItem]:
    """Offers the pairs and the converted models, or else files."""
    names = [name for name in (*catalogue(), *converted_names()) if name.startswith(start)]
    return [*map(CompletionItem, names)] if start and names else [CompletionItem(start, "file")]


MODEL = click.option(
    "-m",
    "--model",
    shell_complete=complete_model,
    help="The target: a .gguf file, owner/repo[:QUANT] on Hugging Face, or a pair."
    "  [default: smollm2]",
)
MODELS = click.option(
    "-m",
    "--model",
    "models",
    multiple=True,
    shell_complete=complete_model,
    help="A .gguf file, owner/repo[:QUANT] on Hugging Face, or a pair. Repeatable."
    "  [default: smollm2]",
)
DRAFT = click.option(
    "-d",
    "--draft",
    shell_complete=complete_model,
    help="A draft model or head, named like the target. 'auto' is the best file here; "
    "'none' drops a pair's, or the target's own head.",
)
REPEATS = click.option(
    "--repeats", type=click.IntRange(1), default=1, show_default=True, help="Runs of each prompt."
)
LOADING = flags_for(Loading(), ["ctx_size", "cache_type", "kernels", "rpc", "pin_threads"])
PLACEMENT = flags_for(
    Loading(),
    [
        "device",
        "draft_device",
        "gpu_layers",
        "draft_gpu_layers",
        "cpu_experts",
        "expert_cache",
        "from_disk",
    ],
)
THREAD_OPTIONS = ("threads", "draft_threads")
THREADS = flags_for(Loading(), THREAD_OPTIONS)
SERVING = {"prefix_cache": "auto", "parallel": 4}
"""Only `serve` has flags for these, and these defaults."""
BESIDE_THE_MODEL = (
    *flags_for(Loading(), [name for name in Loading.declared if name not in SERVING]),
    click.option(
        "--template-option",
        multiple=True,
        metavar="NAME=VALUE",
        help="For the chat template, as enable_thinking=false. Repeatable.",
    ),
    *flags_for(Chat()),
    *flags_for(Speculation()),
)
ENGINE = (DRAFT, MODEL, *BESIDE_THE_MODEL)
NO_HISTORY = click.option("--no-history", is_flag=True, help="Keep no prompt on disk.")
SAMPLING = flags_for(Sampling())
