"""Each fault ends in a correct reply or a clear error. tests/cpp/decode has those of the core."""

import signal
import subprocess
import sys
from pathlib import Path

import pytest

from ssd_local import Engine

from support import command, tiny
from support.checkpoints import write_llama2
from support.workers import running_worker

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="it needs Linux's limits or devices")

SIGNAL_AT_A_STAGE = """
import os, sys
from ssd_local._cli import main
from ssd_local._terminal import progress

def report(_, news):
    if news.stage == sys.argv[1] and 0 < news.done:
        os.kill(os.getpid(), int(sys.argv[2]))

progress.ProgressDisplay.__call__ = report
main(sys.argv[3:])
"""
ASK = ("run", "Hello", "--raw", "-m", "acme/two", "-n", 5, "--seed", 1)


@pytest.fixture
def hub(hub, tmp_path):
    hub.publish("acme/two", write_llama2(tmp_path / "two"))
    return hub


def kept_files(hub):
    return [
        f.name for f in (hub.home / "ssd" / "models").rglob("*") if f.is_file() and f.stat().st_size
    ]


def signalled_at(stage, number, hub):
    return command.python(SIGNAL_AT_A_STAGE, stage, int(number), *ASK, env=hub.env)


@pytest.mark.slow
def test_ctrl_c_at_each_stage(hub):
    for stage in ("download", "convert", "quantize", "load", "prompt"):
        done = signalled_at(stage, signal.SIGINT, hub)
        assert (done.returncode, done.stdout) == (130, ""), done.stderr
        assert "Traceback" not in done.stderr
        assert kept_files(hub) == (["two-IQ4_XS.gguf"] if stage in ("load", "prompt") else [])
    assert command.succeed(*ASK, env=hub.env)


@pytest.mark.slow
def test_after_a_kill_in_conversion_two_pulls_make_one_whole_file(hub, tmp_path):
    for stage in ("convert", "quantize"):
        assert signalled_at(stage, signal.SIGKILL, hub).returncode == -signal.SIGKILL
        assert kept_files(hub)
        assert list((hub.home / "ssd").rglob("*.gguf")) == []

    pulls = [command.start("pull", "acme/two", env=hub.env) for _ in range(2)]
    outs, errs = zip(*(pull.communicate(timeout=120) for pull in pulls), strict=True)
    assert [pull.returncode for pull in pulls] == [0, 0], errs
    assert outs[0] == outs[1]
    assert b"".join(errs).count(b"Quantizing") == 1
    assert kept_files(hub) == ["two-IQ4_XS.gguf"]

    elsewhere = hub.env | {"SSD_LOCAL_HOME": str(tmp_path / "undisturbed")}
    clean = Path(command.succeed("pull", "acme/two", env=elsewhere).strip())
    assert Path(outs[0].decode().strip()).read_bytes() == clean.read_bytes()


def test_two_processes_download_one_file(hub, tiny_target):
    hub.repositories["acme/one"] = {"one-Q4_K_M.gguf": tiny_target.read_bytes()}
    hub.stall = True
    pulls = [command.start("pull", "acme/one", env=hub.env) for _ in range(2)]
    while sum(verb == "HEAD" for verb, _ in hub.requests) < 2:
        assert not hub.resume.wait(0.05)
        assert [pull.poll() for pull in pulls] == [None, None]
    hub.stall = False
    hub.resume.set()
    for pull in pulls:
        out, err = pull.communicate(timeout=120)
        assert pull.returncode == 0, err
        assert Path(out.decode().strip()).read_bytes() == tiny_target.read_bytes()


DISK_FILLS_AT_A_STAGE = """
import resource, sys
from ssd_local._cli import main
from ssd_local._terminal import progress

def report(_, news):
    if news.stage == sys.argv[1]:
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

progress.ProgressDisplay.__call__ = report
main(["pull", "acme/two"])
"""


@pytest.mark.slow
def test_a_disk_that_fills_up(hub):
    """A limit on the size of files makes writing fail as a full disk does."""
    for stage, remedy in (("download", "disk space"), ("convert", "room"), ("quantize", "room")):
        done = command.python(DISK_FILLS_AT_A_STAGE, stage, env=hub.env)
        assert remedy in command.message_of(done, 1)
        assert kept_files(hub) == []
    assert command.succeed(*ASK, env=hub.env)


@on_linux
def test_output_to_a_full_disk(tiny_target):
    with Path("/dev/full").open("w") as full:
        arguments = [*command.COMMAND, "run", "Hi", "-m", tiny_target]
        done = subprocess.run(arguments, stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 1
    assert "No space left" in done.stderr.splitlines()[-1]


def test_a_repository_cannot_write_outside_the_cache_or_run_code(hub, tmp_path, tiny_target):
    trap = tmp_path / "trap"
    hub.repositories["acme/up"] = {"../" * 6 + "trap-Q4_K_M.gguf": tiny_target.read_bytes()}
    index = b'{"weight_map": {"a": "%s"}}' % bytes(trap)
    hub.repositories["acme/index"] = hub.repositories["acme/two"] | {
        "model.safetensors.index.json": index,
        str(trap): b"data",
    }
    for name in ("acme/up", "acme/index"):
        assert "outside" in command.fail(1, "pull", name, env=hub.env)

    files = hub.repositories["acme/two"]
    files["config.json"] = files["config.json"].replace(
        b"{", b'{"auto_map": {"AutoModel": "model.Model"},', 1
    )
    files["model.py"] = files["pytorch_model.bin"] = f"open({str(trap)!r}, 'w')".encode()
    assert command.succeed(*ASK, env=hub.env)
    assert not {"model.py", "pytorch_model.bin"} & set(hub.downloads())
    assert list(tmp_path.rglob("trap*")) == []


@pytest.mark.parametrize("mode", ["auto", "ar", "sd", "ssd"])
def test_a_draft_that_does_not_load(tiny_target, tmp_path, caplog, mode):
    draft = tiny.write_model(tmp_path / "draft.gguf", header={"llama.embedding_length": 64})
    with Engine(tiny_target, draft, mode=mode) as engine, Engine(tiny_target) as alone:
        replies = [each.generate("Hi", seed=1, max_tokens=30) for each in (engine, engine, alone)]
    assert replies[0].tokens == replies[1].tokens == replies[2].tokens
    (warning,) = caplog.messages
    assert f"without its draft. {draft} does not load" in warning


def test_the_users_limits_outlast_a_draft_that_does_not_load(tiny_target, tmp_path):
    draft = tiny.write_model(tmp_path / "draft.gguf", header={"llama.embedding_length": 64})
    needs_a_draft = {"mode": "ssd", "fallback": "draft", "acceptance": "top-k", "accept_top_k": 3}
    copying = {"prompt": "xyz" * 30, "grammar": 'root ::= "xyz"+', "max_tokens": 200, "seed": 1}
    with Engine(tiny_target, draft, lookahead=1, **needs_a_draft) as engine:
        limited, free = (engine.generate(**copying, lookahead=k).stats for k in (None, 32))
        assert engine.generate(**copying, fallback="none").stats.drafted_tokens == 0
    assert 0 < limited.drafted_tokens <= limited.rounds
    assert free.drafted_tokens > free.rounds


@pytest.mark.slow
def test_a_draft_on_a_frozen_worker(long_target, tiny_draft, caplog):
    options = {"seed": 1, "max_tokens": 3000}
    with (
        running_worker() as worker,
        Engine(long_target, tiny_draft, rpc=worker.address, device="cpu", draft_device="RPC0") as e,
    ):
        expected = e.generate("Hello", mode="ar", **options).tokens
        stream = e.stream("Hello", mode="sd", **options)
        next(stream)
        worker.send_signal(signal.SIGSTOP)
        list(stream)
        assert stream.result.tokens == expected
        (warning,) = caplog.messages
        assert "went on alone: it stalled" in warning


SHORT_OF_MEMORY = """
import resource, sys, psutil, ssd_local
def reply():
    with ssd_local.Engine(*sys.argv[1:], ctx_size=100_000, threads=1, draft_threads=1) as engine:
        return engine.generate("Hello " * 50, seed=1, max_tokens=9, mode="sd").tokens

expected, (_, most) = reply(), resource.getrlimit(resource.RLIMIT_AS)
# The first limit is far below what is mapped, because the allocator may hold enough for a reply.
for megabytes in (-10_000, *range(5, 1000, 45)):
    limit = max(0, psutil.Process().memory_info().vms + megabytes * 2**20)
    resource.setrlimit(resource.RLIMIT_AS, (limit, most))
    try:
        print(reply() == expected)
    except ssd_local.Error as error:
        print(error)
    except MemoryError:  # any line of Python may raise it
        print("Python has no memory")
    resource.setrlimit(resource.RLIMIT_AS, (most, most))
print(reply() == expected)
"""


@on_linux
def test_memory_may_run_out_at_any_point(long_target, tiny_draft):
    done = command.python(SHORT_OF_MEMORY, long_target, tiny_draft)
    assert (done.returncode, done.stderr) == (0, "")
    first, *_, last = outcomes = done.stdout.splitlines()
    assert (first != "True", last) == (True, "True")
    assert all(each == "True" or "smaller" in each or "memory" in each for each in outcomes)


EXIT_BESIDE_A_DAEMON = """
import sys, threading, ssd_local
engine, under_way = ssd_local.Engine(*sys.argv[2:], mode="ssd"), threading.Event()

def work():
    while True:
        try:
            eval(sys.argv[1])
        except ssd_local.Error:
            pass
        under_way.set()

for _ in range(2):
    threading.Thread(target=work, daemon=True).start()
under_way.wait()
"""


@pytest.mark.parametrize(
    "work", ["engine.generate('Hi')", "engine.encode('a ' * 9000)", "ssd_local.Engine(sys.argv[2])"]
)
def test_exit_while_a_daemon_thread_works(tiny_target, tiny_draft, work):
    done = command.python(EXIT_BESIDE_A_DAEMON, work, tiny_target, tiny_draft)
    assert (done.returncode, done.stderr) == (0, "")
