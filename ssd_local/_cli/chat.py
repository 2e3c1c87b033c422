import io
import logging
import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import click

from .._options.checks import to_utf8
from .._text.attachments import attachment
from .._text.files import decode_lines
from .flags import ENGINE, SAMPLING, with_flags
from .help import ManyFlags
from .options import as_usage_error
from .startup import Startup


@click.command(cls=ManyFlags, epilog="Example: ssd-local chat -m model.gguf -d auto")
@click.option(
    "-a",
    "--attach",
    "attached",
    multiple=True,
    type=click.Path(path_type=Path),
    help="Put a file's text before the first message. Repeatable.",
)
@click.option("-s", "--system", help="A system message.")
@click.option("--load", "file", type=click.Path(path_type=Path), help="Go on with a saved chat.")
@click.option("--origins", is_flag=True, help="Mark each token by who proposed it.")
@click.option("--no-history", is_flag=True, help="Keep no record of what is typed.")
@with_flags(*ENGINE, *SAMPLING)
def chat(
    attached: tuple[Path, ...],
    system: str | None,
    file: Path | None,
    origins: bool,
    no_history: bool,
    **options: Any,
) -> None:
    """Talk with a model. /help lists the commands. From a pipe, each line is one message."""
    startup = Startup(options, keeps_draft=True)
    with as_usage_error():
        to_utf8(system or "", "the system message")
    if Path("-") in attached:
        raise click.UsageError("a chat reads its messages from standard input; attach a file")
    if origins and not sys.stdout.isatty():
        raise click.UsageError("--origins needs a terminal; drop it, or the redirection")

    from .._chat import saved
    from .._chat.commands import Commands
    from .._chat.conversation import Conversation
    from .._chat.keyboard import ctrl_c_calls, typed_lines
    from .._chat.session import Session

    # Before the models load, so that a wrong file name fails at once.
    earlier = Conversation() if file is None else saved.load(file)
    attachments = [attachment(path) for path in attached]
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    typing = sys.stdin is not None and sys.stdin.isatty()
    with startup.load() as engine:
        logging.getLogger("ssd_local").setLevel(logging.WARNING)  # each reply has its own line
        stoppable = ctrl_c_calls if typing else nullcontext
        session = Session(engine, Conversation(), startup.call_options, stoppable)
        session.shows_origins, session.attachments = origins, attachments
        commands = Commands(session)
        if file is not None:
            commands.resume(earlier, file)
        if system is not None:
            session.conversation = session.conversation.with_system(system)
        if typing:
            session.note(f"{startup.name}, {engine.ctx_size} tokens. /help lists the commands.")
            # A Ctrl-C that comes just after a reply must not end the chat.
            with ctrl_c_calls(lambda: None):
                commands.run(typed_lines(commands.completions(), keeps_history=not no_history))
        elif sys.stdin and not commands.run(decode_lines(sys.stdin.buffer, "Standard input")):
            click.get_current_context().exit(1)
