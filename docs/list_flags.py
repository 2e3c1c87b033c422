"""Rewrites the generated parts of command-line.md from the commands themselves."""

import re
from pathlib import Path

import click

from ssd_local._cli import main

PAGE = Path(__file__).with_name("command-line.md")
_GENERATED = re.compile(r"(<!-- generated: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def flags_of(name: str) -> dict[str, str]:
    context = click.Context(main.commands[name], **main.commands[name].context_settings)
    options = (each for each in context.command.params if isinstance(each, click.Option))
    return dict(filter(None, (option.get_help_record(context) for option in options)))


def table(flags: dict[str, str]) -> str:
    rows = [(f"`{flag}`", " ".join(meaning.split())) for flag, meaning in flags.items()]
    lines = (" | ".join(cell.replace("|", r"\|") for cell in row) for row in rows)
    return "| Flag | Meaning |\n|---|---|\n" + "".join(f"| {line} |\n" for line in lines)


def section(name: str) -> str:
    in_chat = flags_of("chat")
    shared = {flag: text for flag, text in flags_of("run").items() if in_chat.get(flag) == text}
    if name == "shared":
        return table(shared)

    command, flags = main.commands[name], flags_of(name)
    arguments = command.collect_usage_pieces(click.Context(command))
    description = (" ".join(part.split()) for part in (command.help or "").split("\n\n"))
    parts = [f"`ssd-local {name} {' '.join(arguments)}`\n", " ".join(description) + "\n"]
    if own := {flag: text for flag, text in flags.items() if shared.get(flag) != text}:
        parts.append(table(own))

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


def current_page() -> str:
    text = PAGE.read_text("utf-8")
    return _GENERATED.sub(lambda match: f"{match[1]}{section(match[2])}\n{match[3]}", text)


if __name__ == "__main__":
    PAGE.write_text(current_page(), "utf-8")
