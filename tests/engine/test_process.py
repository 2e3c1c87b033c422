"""An engine in a process that forks, exits, or gets a signal."""

import sys

import pytest

from support import command

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="it has no fork and no alarm")

START = """
import os, signal, sys, threading, warnings, ssd_local
warnings.simplefilter("ignore", DeprecationWarning)  # of fork() among threads
engine = ssd_local.Engine(*sys.argv[1:], ctx_size=100_000, mode="ssd")
reply = lambda engine: engine.generate("Hi", seed=1, max_tokens=20).tokens
expected = reply(engine)

def in_a_child(action):
    if (child := os.fork()) == 0:
        signal.alarm(30)
        action()
        sys.exit()
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
"""


@pytest.fixture
def printed(long_target, tiny_draft):
    def run(program):
        done = command.python(START + program, long_target, tiny_draft)
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout.splitlines()

    return run


def test_a_child_that_only_exits_leaves_the_parents_reply_alone(printed):
    program = """
with engine, engine.stream("Hi", seed=1) as stream:
    threading.Thread(target=lambda: [0 for _ in stream], daemon=True).start()
    with engine.stream("Waiting") as waiting:
        for _ in range(3):
            in_a_child(lambda: None)
    while len(stream._reply.tokens) < 20:
        pass
    stream.cancel()
print(stream.result.tokens[:20] == expected)
"""
    assert printed(program) == ["0", "0", "0", "True"]


def test_a_child_can_use_an_idle_engine_or_a_new_one_but_not_a_busy_one(printed):
    program = """
def try_both():
    try:
        reply(engine)
    except ssd_local.Error as error:
        print("forked" in str(error))
    print(reply(ssd_local.Engine(*sys.argv[1:])) == expected)

in_a_child(lambda: print(reply(engine) == expected))
with engine.stream("Hi") as stream:
    next(stream)
    in_a_child(try_both)
"""
    assert printed(program) == ["True", "0", "True", "True", "0"]


def test_ctrl_c_ends_a_reset_that_waits_for_a_reply(printed):
    program = """
with engine.stream("Hi") as stream:
    next(stream)
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.2)
        engine.reset()
    except KeyboardInterrupt:
        print("interrupted")
print(stream.result.finish_reason, reply(engine) == expected)
"""
    assert printed(program) == ["interrupted", "cancelled True"]


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_an_engine_left_open_is_freed_before_the_libraries_are(printed):
    """Metal aborts otherwise. A shell, run from C's exit, looks for the models' mappings."""
    program = """
import ctypes
ctypes.pythonapi.Py_IncRef(ctypes.py_object(engine))
libc = ctypes.CDLL(None)
libc.strdup.restype = ctypes.c_void_p
look = ctypes.c_void_p(libc.strdup(b"grep -q gguf /proc/$PPID/maps && echo held || echo freed"))
libc.system(look)
libc["__cxa_atexit"](libc.system, look, None)
"""
    assert printed(program) == ["held", "freed"]
