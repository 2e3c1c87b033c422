import sys

import click


def write(text: str) -> None:
    """To standard output, whose encoding may lack some of the characters."""
    click.echo(text.encode(sys.stdout.encoding, errors="replace"), nl=False)
