"""A worker is a real device other than the CPU, with its weights outside this process."""

import json
import logging
import os
import signal
import socket
import threading

import numpy as np
import pytest
from gguf import GGMLQuantizationType as Type

from ssd_local import DeviceError, Engine, GenerationError, ModelError
from ssd_local._bench.engines import Engines
from ssd_local._bench.prompts import BUILT_IN
from ssd_local._bench.settings import Setting
from ssd_local._devices.hardware import Hardware
from ssd_local._native import core
from ssd_local._options import DeviceRequest, Loading, Sampling, Speculation

from support import command, heads, tiny
from support.reference import GREEDY, ROUNDING, divergence, reference_logits, shortfall
from support.workers import cable, listener, require_rpc, running_worker

PROMPT = "Over the wire, and over the wire again"


@pytest.fixture(autouse=True)
def no_saved_measurements(request, monkeypatch, tmp_path):
    if "real_target" not in request.fixturenames:
        monkeypatch.setenv("SSD_LOCAL_HOME", str(tmp_path / "home"))


@pytest.fixture(scope="module")
def workers():
    with running_worker() as first, running_worker() as second:
        yield [first.address, second.address]


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("remote")
    return [
        tiny.write_model(
            folder / f"{noise}.gguf", kind=Type.F32, layers=4, noise=noise, trained_context=4096
        )
        for noise in (0, 0.1)
    ]


def reply_is_right(engine, target, **options):
    result = engine.generate(PROMPT, max_tokens=80, **GREEDY, **options)
    assert len(result.tokens) == 80
    assert shortfall(target, [*PROMPT.encode()], result.tokens) <= ROUNDING
    return result.stats


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"device": "RPC0", "draft_device": "cpu"}, "target on RPC0; draft on "),
        ({"device": "cpu", "draft_device": "rpc1"}, "kernels; draft on RPC1."),
        ({"device": "RPC0", "draft_device": "RPC1"}, "target on RPC0; draft on RPC1."),
        ({"device": "RPC1", "draft_device": "RPC1"}, "target on RPC1; draft on RPC1."),
        ({"device": "RPC0", "gpu_layers": 2}, "target on CPU + RPC0 (3 + 2 layers) with "),
        ({"device": ["RPC0", "RPC1"], "draft_gpu_layers": 0}, "target on RPC0 + RPC1 ("),
        ({}, "The draft goes on "),
    ],
)
def test_each_placement_gives_the_right_tokens(workers, models, caplog, options, said):
    caplog.set_level(logging.INFO, "ssd_local")
    with Engine(*models, rpc=workers, fallback="draft", **options) as engine:
        for mode in ("ar", "sd", "ssd", "auto"):
            stats = reply_is_right(engine, models[0], mode=mode)
            assert stats.accepted_tokens > 0 or mode in ("ar", "auto")
    assert said in caplog.text
    assert "failed" not in caplog.text


@pytest.mark.parametrize("family", ["qwen3moe", "gemma3", "qwen35", "jamba"])
def test_other_families_run_on_a_worker_in_steady_shapes(workers, tmp_path, monkeypatch, family):
    monkeypatch.setenv("SSD_LOCAL_STEADY_SHAPES", "1")
    target = tiny.write_model(tmp_path / "t.gguf", family=family, kind=Type.F32, embedding_gain=30)
    draft = tiny.write_model(tmp_path / "d.gguf", kind=Type.F32, embedding_gain=90)
    with Engine(target, draft, rpc=workers, device="RPC0", draft_device="RPC1") as engine:
        for mode in ("sd", "ssd"):
            stats = reply_is_right(engine, target, mode=mode, fallback="draft")
            assert stats.accepted_tokens < stats.drafted_tokens


@pytest.mark.parametrize("kind", ["own", "eagle", "borrowing"])
def test_a_head_drafts_for_a_target_on_a_worker(workers, tmp_path, monkeypatch, caplog, kind):
    monkeypatch.setenv("SSD_LOCAL_STEADY_SHAPES", "1")
    target, head, exact = tmp_path / "t.gguf", None, {"kind": Type.F32}
    if kind == "own":
        heads.write_mtp(target, made_to_agree=True, **exact)
    else:
        tiny.write_model(target, layers=3, embedding_gain=heads.LOUD_GAIN, **exact)
        head = heads.write_eagle(tmp_path / "h.gguf", borrows=kind != "eagle", made_to_agree=True)
    with Engine(target, head, rpc=workers, device="RPC0", lookup=False) as engine:
        for mode in ("sd", "ssd"):
            assert reply_is_right(engine, target, mode=mode, fallback="draft").accepted_tokens > 5
    assert not caplog.records
    if kind != "eagle":
        with pytest.raises(ModelError, match="runs where the target does"):
            Engine(target, head, rpc=workers, device="RPC0", draft_device="cpu")


def test_two_devices_read_a_long_prompt_in_passes_of_several_batches(workers, models):
    prompt, read = [*(PROMPT * 60).encode()], []
    with Engine(models[0], rpc=workers, device="RPC0,RPC1") as engine:
        result = engine.generate(
            prompt, max_tokens=9, on_progress=lambda step: read.append(step.done), **GREEDY
        )
    assert read == [0, 2048, len(prompt)]
    assert shortfall(models[0], prompt, result.tokens) <= ROUNDING


@pytest.mark.parametrize("layers", [1, 3, 4])
def test_our_kernels_take_only_the_cpus_part(workers, tmp_path, layers):
    """One of our nodes would end the worker, which cannot call into this process."""
    path = tiny.write_model(tmp_path / "m.gguf", kind=Type.Q8_0, layers=4)
    tokens = [*PROMPT.encode()] * 2
    with Hardware([DeviceRequest()], workers[:1]) as hardware:
        remote = core.Offload(hardware.handle(hardware.machine.devices[-1]), layers)
        ours, theirs = (
            core.load(
                core.WeightsSettings(os.fsencode(path), [remote]),
                core.ContextSettings(512, threads=2),
                kernels,
            )[0]
            for kernels in (True, False)
        )
        assert ours.kernels == (core.native_kernels() or "stock")
        logits = ours.logits(tokens, batch=33)
        assert np.array_equal(logits, theirs.logits(tokens, batch=33)) == (ours.kernels == "stock")
    assert divergence(logits, reference_logits(path, tokens)) < 0.01


@pytest.mark.slow
@pytest.mark.parametrize("remote", ["device", "draft_device"])
def test_the_draft_takes_whole_steps_during_a_verification(
    workers, real_target, real_draft, remote
):
    loading = Loading(ctx_size=256, **{"device": "cpu", "draft_device": "cpu", remote: "RPC0"})
    with Hardware([DeviceRequest()], workers[:1]) as hardware:
        engines = Engines(hardware, real_target, [real_draft], loading)
        setting = Setting("ssd", real_draft, loading, Speculation(mode="ssd"))
        reply = engines.reply(setting, BUILT_IN[0].prompt, Sampling(max_tokens=20, temperature=0))
        logits = engines.logits(setting, reply.prompt, reply.tokens)
    verifying, branching = (
        [one for one in reply.timeline if one.kind.name == kind]
        for kind in ("verifying", "branching")
    )
    assert any(v.begin < b.begin < b.end < v.end for v in verifying for b in branching)
    assert reply.result.stats.cache_hits > 0
    assert (logits.max(axis=1) - logits[range(20), reply.tokens]).max() < 0.5


def test_a_lost_target_fails_the_reply_and_a_new_engine_works(models):
    placed = {"device": "RPC0", "draft_device": "cpu"}
    with running_worker() as worker, Engine(*models, rpc=worker.address, **placed) as engine:
        stream = engine.stream(PROMPT, mode="ssd", **GREEDY)
        tokens = next(stream).tokens
        worker.kill()
        with pytest.raises(GenerationError, match=f"worker at {worker.address} was lost. Start it"):
            tokens.extend(token for chunk in stream for token in chunk.tokens)
        assert shortfall(models[0], [*PROMPT.encode()], tokens[:200]) <= ROUNDING
        with pytest.raises(GenerationError, match="was lost"):
            engine.generate(PROMPT)
    with (
        running_worker(worker.address.split(":")[1]),
        Engine(*models, rpc=worker.address, **placed) as engine,
    ):
        reply_is_right(engine, models[0])


@pytest.mark.slow
@pytest.mark.parametrize("remote", ["device", "draft_device"])
def test_a_cable_may_break_at_any_byte(models, caplog, remote):
    options = {"device": "cpu", "draft_device": "cpu", remote: "RPC0", "mode": "sd"}
    options |= {"lookahead": 1, "lookup": False}  # or the bytes of a reply would depend on timing
    outcomes = set()
    with running_worker() as worker:
        carried = []
        with (
            listener(cable(worker, 2**40, carried)) as address,
            Engine(*models, rpc=address, **options) as engine,
        ):
            loaded = list(np.cumsum(carried))
            reply_is_right(engine, models[0])
        during_reply = np.linspace(loaded[-1], sum(carried), 24, dtype=int)[1:8]
        for limit in [*loaded[:30:2], *loaded[30::25], *loaded[-8:], *during_reply]:
            caplog.clear()
            try:
                with (
                    listener(cable(worker, limit - 1, [])) as address,
                    Engine(*models, rpc=address, **options) as engine,
                ):
                    reply_is_right(engine, models[0])
                    (warning,) = caplog.messages
                    assert f"the worker at {address} was lost" in warning
                    outcomes.add("alone")
            except (DeviceError, GenerationError) as error:
                outcomes.add(type(error))
    assert outcomes == {DeviceError, GenerationError if remote == "device" else "alone"}


def test_closing_does_not_wait_for_a_frozen_worker(models, monkeypatch):
    monkeypatch.setattr("ssd_local._generation.generator._SECONDS_TO_STOP", 0.1)
    with running_worker() as worker:
        engine = Engine(models[0], rpc=worker.address, device="RPC0")
        stream = engine.stream(PROMPT)
        next(stream)
        worker.send_signal(signal.SIGSTOP)
        threading.Event().wait(0.2)
        closing = threading.Thread(target=engine.close)
        closing.start()
        closing.join(60)
        assert not closing.is_alive()


def test_an_unreachable_worker_is_named_before_any_model_is_fetched():
    require_rpc()
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        message = command.fail(1, "run", "-m", "missing.gguf", "--rpc", address, "Hi")
    assert f"worker at {address} cannot be used: Connection refused" in message


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (b"HTTP/1.1 400 Bad Request\r\nContent-Length: 0\r\n\r\n", "not a worker"),
        (bytes([28, *bytes(7), 3, *bytes(27)]), "another version of llama.cpp"),
        (b"", "did not answer"),
    ],
)
def test_something_else_at_the_address_is_explained(answer, message):
    require_rpc()

    def serve(connection):
        connection.recv(99)
        connection.sendall(answer)

    with listener(serve) as address, pytest.raises(DeviceError, match=message):
        Engine("missing.gguf", rpc=address)


@pytest.mark.slow
def test_a_worker_serves_one_engine_at_a_time(workers, models):
    with (
        Engine(models[0], rpc=workers[0]) as first,
        pytest.raises(DeviceError, match="one engine at a time"),
    ):
        Engine(models[0], rpc=workers[0])
    with pytest.raises(DeviceError, match=r"no device RPC1. Choose among cpu, .*RPC0") as kept:
        Engine(models[0], rpc=workers[0], device="RPC1")
    with Engine(models[0], rpc=workers[0]) as second:
        reply_is_right(second, models[0])
    del first, kept


def test_the_worker_warns_refuses_a_taken_port_and_stops_on_ctrl_c():
    with running_worker() as worker:
        assert b"no authentication" in worker.stderr.readline()
        assert "Choose another --port" in command.fail(1, "worker", "--port", worker.address[10:])
        worker.send_signal(signal.SIGINT)
        assert worker.wait(30) == 130


def test_the_bench_takes_a_placement(workers, models):
    flags = ["-m", models[0], "-d", models[1], "--rpc", workers[0], "--device", "RPC0"]
    shown = json.loads(command.succeed("bench", *flags, "-n", 8, "--mode", "ssd", "--json"))
    assert shown["placement"].startswith("target on RPC0, draft on ")
    assert [row["setting"] for row in shown["settings"]] == ["ar", "ssd"]
    assert f"--rpc {workers[0]}" in shown["recommended"]
