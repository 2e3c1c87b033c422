"""The engine as a guest in another program."""

import sys
import threading
import time
from concurrent.futures import CancelledError

import psutil
import pytest

from ssd_local import Engine, Progress

from support import command, tiny


def python(program, *arguments, env=None):
    done = command.python(program, *arguments, env=env)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def test_loading_reports_its_progress(tiny_target, tiny_draft):
    reports = []
    Engine(tiny_target, tiny_draft, on_progress=reports.append).close()
    for name in ("target.gguf", "draft.gguf"):
        done = [each.done for each in reports if (each.stage, each.name) == ("load", name)]
        assert done == sorted(done)
        assert (done[0], done[-1], done.count(100)) == (0, 100, 1)
        assert len(set(done)) > 2


def test_a_download_reports_its_bytes(hub, tiny_target):
    hub.repositories["some/model"] = {"model-Q4_K_M.gguf": tiny_target.read_bytes()}
    program = "import ssd_local; ssd_local.Engine('some/model', on_progress=print)"
    size = tiny_target.stat().st_size
    reports = python(program, env=hub.env).splitlines()
    for done in (0, size):
        assert repr(Progress("download", "some/model/model-Q4_K_M.gguf", done, size)) in reports


def test_a_callback_that_raises_ends_the_loading(tiny_target):
    def give_up(progress):
        if progress.done > 10:
            raise CancelledError

    with pytest.raises(CancelledError):
        Engine(tiny_target, on_progress=give_up)


def test_the_prompt_reports_its_progress_to_the_reading_thread(engine):
    def reports(prompt):
        seen = []
        engine.generate(
            prompt, max_tokens=1, on_progress=lambda p: seen.append((p.done, threading.get_ident()))
        )
        assert {thread for _, thread in seen} == {threading.get_ident()}
        return [done for done, _ in seen]

    assert reports("x" * 300) == [0, 128, 256, 300]
    assert reports("x" * 300 + "y" * 9) == [300, 309]


@pytest.mark.parametrize("mode", ["ar", "ssd"])
def test_stop_during_a_long_prompt(endless, mode):
    expected = endless.generate("x" * 300, seed=1, max_tokens=5).tokens
    endless.reset()
    read = []

    def stop(progress):
        read.append(progress.done)
        if progress.done:
            stream.cancel()

    stream = endless.stream("x" * 90_000, on_progress=stop, mode=mode)
    assert list(stream) == []
    assert stream.result.finish_reason == "cancelled"
    assert read[-1] < 45_000
    assert endless.generate("x" * 300, seed=1, max_tokens=5, mode=mode).tokens == expected


def test_calls_take_their_turns_in_order(endless):
    first = endless.stream("Hello")
    waiting = [endless.stream("x" * 10 * count, max_tokens=1) for count in range(1, 7)]
    first.close()
    for count, stream in enumerate(waiting):
        list(stream)
        assert stream.result.stats.cached_prompt_tokens == 10 * count


def test_the_engine_waits_for_a_slow_reader_unless_another_call_does(tmp_path):
    def wait_until_idle():
        spent = -1
        while time.process_time() - spent > 0.02:
            spent = time.process_time()
            time.sleep(0.2)

    row_bytes = 4 * 40_260
    with Engine(tiny.write_model(tmp_path / "wide.gguf", padding=40_000), mode="ar") as engine:
        stream = engine.stream("Hello", logits=True)
        wait_until_idle()
        stream.close()
        assert 15e6 < len(stream.result.tokens) * row_bytes < 18e6

        neglected = engine.stream("Hello", logits=True, max_tokens=200)
        assert len(engine.generate("Hello", max_tokens=3).tokens) == 3
        assert sum(len(chunk.logits) for chunk in neglected) == 200


@pytest.mark.skipif(sys.platform != "linux", reason="it reads the process's mappings")
def test_closing_lets_go_of_the_models_whatever_is_kept(tmp_path):
    def is_mapped():
        return any(each.path == str(path) for each in psutil.Process().memory_maps())

    path = tiny.write_model(tmp_path / "own.gguf")
    kept = []
    for _ in range(20):
        with Engine(path, draft=path, mode="ssd") as engine:
            kept.append(engine.stream("Hello", logprobs=1))
            next(kept[-1])
            assert is_mapped()
        assert not is_mapped()


def test_importing_changes_nothing_and_help_loads_nothing_heavy(tmp_path):
    program = """
import contextlib, io, logging, os, signal, sys, threading
state = lambda: (dict(os.environ), threading.active_count(), logging.root.handlers[:],
                 signal.getsignal(signal.SIGINT), sys.excepthook, sys.stdout, sys.stderr)
before = state()
import ssd_local
assert state() == before
from ssd_local._cli import main
with contextlib.redirect_stdout(io.StringIO()):
    main(["--help"], standalone_mode=False)
print(*{"llama_cpp", "numpy", "rich", "prompt_toolkit", "fastapi", "asyncio"} & set(sys.modules))
"""
    assert python(program, env={"SSD_LOCAL_HOME": str(tmp_path)}) == "\n"
    assert list(tmp_path.iterdir()) == []


def test_a_host_with_no_console_gets_only_log_records(tiny_target, tiny_draft):
    program = """
import logging, os, sys
sys.stdout = sys.stderr = sys.stdin = None
records = []
logging.root.addHandler(type("Keep", (logging.Handler,), {"emit": records.append})())
logging.root.setLevel(logging.INFO)
import ssd_local
with ssd_local.Engine(*sys.argv[1:]) as engine:
    text = engine.generate("Hello", json_schema={"const": 1}, mode="ssd").text
os.write(1, f"{text.strip()} {records[-1].name}".encode())
"""
    assert python(program, tiny_target, tiny_draft) == "1 ssd_local"
