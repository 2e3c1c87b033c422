"""Rewrites the manual's generated parts from the commands and the options' declarations."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import click
from msgspec import inspect

from ssd_local._cli import main
from ssd_local._options import Chat, Loading, Sampling, Speculation
from ssd_local._options.declaration import Option
from ssd_local._options.kinds import LARGEST_COUNT, alternatives, in_words

PAGES = [Path(__file__).with_name(f"{name}.md") for name in ("command-line", "python", "server")]
GROUPS = {"loading": Loading, "speculation": Speculation, "sampling": Sampling, "messages": Chat}
_GENERATED = re.compile(r"(<!-- generated: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def flags_of(name: str) -> dict[str, str]:
    context = click.Context(main.commands[name], **main.commands[name].context_settings)
    options = (each for each in context.command.params if isinstance(each, click.Option))
    return dict(filter(None, (option.get_help_record(context) for option in options)))


def table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [" | ".join(cell.replace("|", r"\|") for cell in row) for row in (head, *rows)]
    first, *others = (f"| {line} |\n" for line in lines)
    return first + "|---" * len(head) + "|\n" + "".join(others)


def flag_table(flags: dict[str, str]) -> str:
    rows = [(f"`{flag}`", " ".join(meaning.split())) for flag, meaning in flags.items()]
    return table(["Flag", "Meaning"], rows)


def option_row(name: str, option: Option) -> list[str]:
    default = "none" if option.default in (None, (), "") else f"`{option.default}`"
    parser = option.parser
    takes = parser.takes if parser else ", or ".join(map(briefly, alternatives(option.kind)))
    return [f"`{name}`", takes, option.default_means or default, option.help]


def briefly(kind: inspect.Type) -> str:
    match kind:
        case inspect.LiteralType(values=choices):
            return ", ".join(f"`{choice}`" for choice in choices)
        case inspect.IntType(ge=least, le=most):
            return (
                f"{least} to {most}" if most and most < LARGEST_COUNT // 2 else f"{least} or more"
            )
        case inspect.FloatType(ge=least, le=most):
            return f"{least:g} to {most:g}"
    return in_words(kind)


def section(name: str) -> str:
    if name in GROUPS:
        rows = [option_row(*item) for item in GROUPS[name].declared.items()]
        return table(["Keyword", "Takes", "Default", "Meaning"], rows)
    if name == "fields":
        served = [
            name for name, option in (Sampling.declared | Chat.declared).items() if option.served
        ]
        return ", ".join(f"`{name}`" for name in served) + "\n"
    return command_section(name)


def command_section(name: str) -> str:
    in_chat = flags_of("chat")
    shared = {flag: text for flag, text in flags_of("run").items() if in_chat.get(flag) == text}
    if name == "shared":
        return flag_table(shared)

    command, flags = main.commands[name], flags_of(name)
    arguments = command.collect_usage_pieces(click.Context(command))
    description = (" ".join(part.split()) for part in (command.help or "").split("\n\n"))
    parts = [f"`ssd-local {name} {' '.join(arguments)}`\n", " ".join(description) + "\n"]
    if own := {flag: text for flag, text in flags.items() if shared.get(flag) != text}:
        parts.append(flag_table(own))

    def listed(chosen: list[str]) -> str:
        return ", ".join(f"`{re.findall(r'--[a-z-]+', flag)[0]}`" for flag in chosen)

    taken = [flag for flag in flags if flag not in own]
    if missing := [flag for flag in shared if flag not in taken]:
        which = f"all but {listed(missing)}" if len(missing) < len(taken) else listed(taken)
    else:
        which = "all"
    if taken:
        parts.append(f"Of the [shared flags](#shared-flags) it takes {which}.\n")
    return "\n".join(parts)


def rewritten(page: Path) -> str:
    text = page.read_text("utf-8")
    return _GENERATED.sub(lambda match: f"{match[1]}{section(match[2])}\n{match[3]}", text)


if __name__ == "__main__":
    for each in PAGES:
        each.write_text(rewritten(each), "utf-8")
