"""The `ssd-local` command. llama.cpp is imported only when a command needs it."""

import logging
import os
import sys
from typing import Any

import click

from .._errors import Error
from .._terminal.output import LogLines, printable
from .bench import bench
from .cache import cache
from .chat import chat
from .doctor import doctor
from .embed import embed
from .models import models
from .options import INTERRUPTED
from .placements import placements
from .pull import pull
from .rm import rm
from .run import run
from .serve import serve
from .worker import worker

_BROKEN_PIPE = 141


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        """Lists the everyday commands first."""
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except Error as error:
            raise click.ClickException(printable(str(error))) from error
        except KeyboardInterrupt:
            click.echo(err=True)
            ctx.exit(INTERRUPTED)
        except BrokenPipeError:
            # Python would complain when it flushes at exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            ctx.exit(_BROKEN_PIPE)
        except OSError as error:
            raise click.ClickException(printable(str(error))) from error


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog='Example: ssd-local run "Why is the sky blue?"',
)
@click.version_option(package_name="ssd-local")
def main() -> None:
    """Run a GGUF model faster, without changing what it says."""
    logger = logging.getLogger("ssd_local")
    logger.addHandler(LogLines())
    logger.setLevel(logging.INFO)


for _command in (
    run,
    chat,
    embed,
    serve,
    pull,
    rm,
    models,
    cache,
    doctor,
    bench,
    placements,
    worker,
):
    main.add_command(_command)
