"""Runs the installed command as a user would."""

import os
import signal
import subprocess
import sys
import tempfile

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


def succeed(*arguments, **details):
    done = run(*arguments, **details)
    assert done.returncode == 0, done.stderr
    return done.stdout


def fail(status, *arguments, **details):
    """Returns the one error message."""
    done = run(*arguments, **details)
    assert done.returncode == status, done.stderr
    assert done.stdout == ""
    assert "Traceback" not in done.stderr
    (message,) = [line for line in done.stderr.splitlines() if line.startswith("Error: ")]
    return message
