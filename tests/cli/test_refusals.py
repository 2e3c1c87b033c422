"""Command lines that would lose a value, or open a port to the network."""

import socket

import click
import pytest

from ssd_local._cli import main

from support.command import in_process


@pytest.mark.parametrize("name", main.commands)
def test_no_flag_silently_replaces_itself(name, monkeypatch):
    command = main.commands[name]
    monkeypatch.setattr(command, "callback", lambda **_: None)
    for flag in command.params:
        if isinstance(flag, click.Option) and not flag.multiple:
            spellings = [*flag.opts, *flag.secondary_opts]
            value = [] if flag.is_flag else ["1"]
            done = in_process(name, spellings[0], *value, spellings[-1], *value)
            assert (done.exit_code, "more than once" in done.stderr) == (2, True), spellings


def test_repeatable_flags_add_up_unless_they_set_one_name(tiny_target):
    flags = ["run", "-m", tiny_target, "-n", 1, "-s", "-n", "--stop", "a", "--stop", "b"]
    assert in_process(*flags, "--", "-m").exit_code == 0
    done = in_process(*flags, "Hi", "--template-option", "a=1", "--template-option", "a=2")
    assert (done.exit_code, "sets a more than once" in done.stderr) == (2, True)


@pytest.fixture
def attempts(monkeypatch):
    """The hosts on which a command tries to listen. It never gets a socket."""
    hosts = []

    def create_server(address, **_):
        hosts.append(address[0])
        raise OSError("no socket in this test")

    monkeypatch.setattr(socket, "create_server", create_server)
    monkeypatch.setattr("ssd_local._devices.workers._require_rpc", lambda: None)
    monkeypatch.delenv("SSD_LOCAL_API_KEY", raising=False)
    return hosts


@pytest.mark.parametrize("command", ["serve", "worker"])
@pytest.mark.parametrize("host", ["0.0.0.0", "0", "::", "192.0.2.1"])
def test_the_network_needs_a_key_or_consent(command, host, attempts):
    done = in_process(command, "--host", host)
    assert (done.exit_code, "--insecure" in done.stderr, attempts) == (2, True, [])
    in_process(command, "--host", host, "--insecure")
    assert attempts == [host]


def test_a_key_or_the_loopback_address_is_enough(attempts, monkeypatch):
    assert in_process("serve", "--host", "").exit_code == 2
    in_process("serve", "--host", "localhost")
    in_process("worker", "--host", "127.0.0.2")
    in_process("serve", "--host", "0.0.0.0", "--api-key", "sesame")
    monkeypatch.setenv("SSD_LOCAL_API_KEY", "sesame")
    in_process("serve", "--host", "::")
    assert in_process("worker", "--host", "0.0.0.0").exit_code == 2
    assert attempts == ["localhost", "127.0.0.2", "0.0.0.0", "::"]
