"""Runs the installed command as a user would."""

import logging
import os
import signal
import subprocess
import sys
import tempfile

from click.testing import CliRunner

from ssd_local._cli import main

COMMAND = [sys.executable, "-P", "-m", "ssd_local"]


def allow_interrupts():
    """For `preexec_fn`. A background job starts with them ignored."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def start(*arguments, env=None, **details):
    return subprocess.Popen(
        [*COMMAND, *map(str, arguments)],
        env={**os.environ, "PYTHONUTF8": "1", **(env or {})},
        cwd=tempfile.gettempdir(),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        **details,
    )


def run(*arguments, stdin=b"", env=None):
    with start(*arguments, env=env) as process:
        try:
            out, err = process.communicate(stdin, timeout=240)
        finally:
            process.kill()
    return subprocess.CompletedProcess(arguments, process.returncode, out.decode(), err.decode())


def in_process(*arguments, stdin=""):
    """Quicker, where a process of its own makes no difference."""
    logger = logging.getLogger("ssd_local")
    handlers, level = logger.handlers[:], logger.level
    try:
        return CliRunner().invoke(main, [*map(str, arguments)], stdin, catch_exceptions=False)
    finally:
        logger.handlers = handlers
        logger.setLevel(level)


def python(program, *arguments, env=None):
    return subprocess.run(
        [sys.executable, "-P", "-c", program, *map(str, arguments)],
        env=os.environ | (env or {}),
        capture_output=True,
        text=True,
        timeout=240,
        preexec_fn=allow_interrupts,
    )


def succeed(*arguments, **details):
    done = run(*arguments, **details)
    assert done.returncode == 0, done.stderr
    return done.stdout


def fail(status, *arguments, **details):
    return message_of(run(*arguments, **details), status)


def message_of(done, status):
    """The one error message."""
    assert done.returncode == status, done.stderr
    assert done.stdout == ""
    assert "Traceback" not in done.stderr
    (message,) = [line for line in done.stderr.splitlines() if line.startswith("Error: ")]
    return message
