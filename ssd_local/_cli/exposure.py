"""Keeps a port that has no key from the network, unless the user asks for that."""

import ipaddress
import socket

import click

from .._errors import Error, quoted


def refuse_beyond_loopback(host: str, risk: str, remedy: str) -> None:
    """Raises if other machines could connect to a socket that listens on `host`."""
    try:  # An empty host stands for every address.
        found = socket.getaddrinfo(host or None, 0, flags=socket.AI_PASSIVE)
    except (OSError, ValueError) as error:
        raise Error(
            f"Cannot listen on {quoted(host)}: {error}. Give an address of this machine as --host."
        ) from error
    if not all(ipaddress.ip_address(address[0]).is_loopback for *_, address in found):
        raise click.UsageError(
            f"with --host {quoted(host)}, anyone on the network could {risk}; {remedy}, "
            "or allow it with --insecure"
        )
