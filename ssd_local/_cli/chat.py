import io
import logging
import sys
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import click

from .._errors import Error
from .._text.attachments import attachment
from .._text.files import decode_lines
from .._unicode import to_utf8
from .chat_model import MODEL_FLAGS, ChatModel
from .flags import ENGINE, SAMPLING, with_flags
from .help import ManyFlags
from .options import as_usage_error


@click.command(cls=ManyFlags, epilog="Example: ssd-local chat -m model.gguf -d auto")
@click.option(
    "-a",
    "--attach",
    "attached",
    multiple=True,
    type=click.Path(path_type=Path),
    help="Put a text, a PDF or a picture before the first message. Repeatable.",
)
@click.option("-s", "--system", help="A system message.")
@click.option(
    "--continue",
    "continues",
    is_flag=True,
    help="Go on with the latest conversation, and with its model unless -m names one.",
)
@click.option("--load", "file", type=click.Path(path_type=Path), help="Go on with a saved chat.")
@click.option("--origins", is_flag=True, help="Mark each token by who proposed it.")
@click.option(
    "--no-history",
    is_flag=True,
    help="Keep nothing on disk: no conversation, typed line or prompt.",
)
@with_flags(*ENGINE, *SAMPLING)
def chat(
    attached: tuple[Path, ...],
    system: str | None,
    continues: bool,
    file: Path | None,
    origins: bool,
    **options: Any,
) -> None:
    """Talk with a model. /help lists the commands. From a pipe, each line is one message."""
    if continues and file is not None:
        raise click.UsageError("there are two conversations; give either --continue or --load")
    with as_usage_error():
        to_utf8(system or "", "the system message")
    if Path("-") in attached:
        raise click.UsageError("a chat reads its messages from standard input; attach a file")
    if origins and not sys.stdout.isatty():
        raise click.UsageError("--origins needs a terminal; drop it, or the redirection")

    from .._chat import saved
    from .._chat.archive import Archive, archived
    from .._chat.commands import Commands
    from .._chat.conversation import Conversation
    from .._chat.keyboard import ctrl_c_calls, typed_lines
    from .._chat.read_ahead import reading_ahead
    from .._chat.session import Session

    # Before the models load, so that a wrong file name fails at once.
    if continues and (file := next((path for path, _ in archived()), None)) is None:
        raise Error("There is no conversation to continue. Start one, without --continue.")
    earlier = None if file is None else saved.load(file)
    if continues and earlier is not None and options["model"] is None:
        options |= {name: options[name] or earlier.fields.get(name) for name in MODEL_FLAGS}
    no_history = options["no_history"]
    model = ChatModel(options)
    attachments = [attachment(path) for path in attached]
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    typing = sys.stdin is not None and sys.stdin.isatty()
    with model:
        generator, startup = model.load(), model.startup
        logging.getLogger("ssd_local").setLevel(logging.WARNING)  # Replies have their own notes.
        stoppable = ctrl_c_calls if typing else nullcontext
        archive = Archive(model.lasting_names, not no_history, generator.model.context)
        session = Session(generator, Conversation(), startup.call_options, stoppable, archive)
        session.shows_origins = origins
        session.attach(attachments)
        commands = Commands(session, partial(model.change, session))
        if earlier is not None:
            commands.resume(earlier, is_archived=continues)
        if system is not None:
            session.conversation = session.conversation.with_system(system)
        if typing:
            context = generator.model.context
            session.note(f"{startup.name}, {context} tokens. /help lists the commands.")
            # A Ctrl-C that comes just after a reply must not end the chat.
            with ctrl_c_calls(lambda: None):
                lines = typed_lines(commands.completer(), keeps_history=not no_history)
                commands.run(reading_ahead(session, lines))
        elif sys.stdin and not commands.run(decode_lines(sys.stdin.buffer, "Standard input")):
            click.get_current_context().exit(1)
