"""The engines that are compared. Each runs in a process of its own, and replies greedily."""

import json
import multiprocessing
import os
import re
import socket
import subprocess
import time
import urllib.request
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

SERVER = Path(__file__).parent.parent / "build" / "llama-server" / "bin" / "llama-server"

Messages = list[dict[str, str]]
Prompt = Messages | list[int]
"""Token ids get no template."""


@dataclass(frozen=True)
class Room:
    context: int = 4096
    caches_ids: bool = False
    """Otherwise a prompt of token ids is read with nothing cached."""


USUAL_ROOM = Room()


@dataclass(frozen=True)
class Timing:
    first_token_seconds: float
    later_tokens: int
    later_seconds: float
    read_tokens: int | None = None
    """Those of the prompt that were not cached, if the engine says."""


Answer = Callable[[Prompt, int], Timing]


@dataclass(frozen=True)
class Running:
    answer: Answer
    pid: int

    def peak_bytes(self) -> int:
        status = Path(f"/proc/{self.pid}/status").read_text()
        return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", status)[0])


@dataclass(frozen=True)
class Contender:
    name: str
    start: Callable[[], AbstractContextManager[Running]]


@dataclass(frozen=True)
class Devices:
    """The fields are named as `Engine` names them."""

    device: str
    draft_device: str = "auto"
    gpu_layers: int | None = None
    cpu_experts: str | None = None
    """If it is set, it is "all"."""
    expert_cache: int = 0
    rpc: str | None = None

    def server_flags(self) -> list[object]:
        target, draft = ("none" if d == "cpu" else d for d in (self.device, self.draft_device))
        flags: list[object] = ["--rpc", self.rpc] if self.rpc else []
        flags += ["--device", target, "-ngl", self.gpu_layers or "all"]
        flags += ["--cpu-moe"] if self.cpu_experts else []
        flags += ["--moe-cache-mib", self.expert_cache >> 20] if self.expert_cache else []
        return [*flags, *(["--device-draft", draft, "-ngld", "all"] if draft != "auto" else [])]


def ours(
    target: Path,
    draft: Path | None,
    threads: int | None = None,
    mode: str | None = None,
    devices: Devices | None = None,
    room: Room = USUAL_ROOM,
) -> Contender:
    """What is not given is left to the engine's defaults."""
    name, options = "ssd-local", dict[str, object](ctx_size=room.context)
    if threads:
        name += f" -t {threads}"
        options |= {"threads": threads, "draft_threads": threads}
    if mode:
        name += f" --mode {mode}"
        options["mode"] = mode
    if devices:
        options |= asdict(devices)
    return Contender(name, lambda: _in_subprocess(_load_ours, target, draft, options, room))


def python_library(target: Path, threads: int, flash: bool, lookup: int = 0) -> Contender:
    name = f"llama-cpp-python flash_attn={flash}" + (f", lookup of {lookup}" if lookup else "")
    return Contender(name, lambda: _in_subprocess(_load_library, target, threads, flash, lookup))


def server(
    target: Path,
    threads: int | None,
    flash: bool,
    drafting: tuple[Path, int, float] | None = None,
    mapped: bool = False,
    devices: Devices | None = None,
    room: Room = USUAL_ROOM,
) -> Contender:
    """`drafting` is the draft, the most tokens that it proposes, and their least probability.

    The target's own file stands for its MTP head.
    With its file `mapped` the server starts sooner, but holds repacked weights twice.
    """
    name = f"llama-server -fa {'on' if flash else 'off'}"
    flags = [*name.split()[1:], "-m", target, "-c", room.context, "-np", 1, "-cram", 0]
    flags += ["-t", threads] if threads else []
    flags += devices.server_flags() if devices else []
    flags += ["--load-mode", "mmap" if mapped else "none"]
    if drafting:
        draft, most, least = drafting
        name += f", draft of {most} above {least}"
        flags += ["--spec-type", "draft-mtp" if draft == target else "draft-simple"]
        flags += ["-md", draft] if draft != target else []
        flags += ["--spec-draft-n-max", most, "--spec-draft-p-min", least]
    return Contender(name, lambda: _serving([*flags, "--no-warmup", "--fit", "off"], room))


def _is_ids(prompt: Prompt) -> bool:
    return isinstance(prompt[0], int)


def _load_ours(target: Path, draft: Path | None, options: dict[str, Any], room: Room) -> Answer:
    from ssd_local import Engine

    engine = Engine(target, draft or "none", **options)

    def answer(prompt: Prompt, max_tokens: int) -> Timing:
        if _is_ids(prompt) and not room.caches_ids:
            engine.reset()
        stats = engine.generate(prompt, max_tokens=max_tokens, temperature=0).stats
        later = max(0, stats.generated_tokens - 1)
        seconds = later and later / stats.tokens_per_second
        read = stats.prompt_tokens - stats.cached_prompt_tokens
        return Timing(stats.first_token_seconds, later, seconds, read)

    return answer


def _load_library(target: Path, threads: int, flash: bool, lookup: int) -> Answer:
    from llama_cpp import Llama
    from llama_cpp.llama_chat_format import Jinja2ChatFormatter
    from llama_cpp.llama_speculative import LlamaPromptLookupDecoding

    from ssd_local._native import core

    core.backends()  # withdraws llama.cpp's AMX code, if that would crash
    model = Llama(
        str(target),
        n_ctx=USUAL_ROOM.context,
        n_threads=threads,
        n_threads_batch=threads,
        flash_attn=flash,
        draft_model=LlamaPromptLookupDecoding(num_pred_tokens=lookup) if lookup else None,
        logits_all=lookup > 0,
        verbose=False,
    )
    bos, eos = (
        model.detokenize([token], special=True).decode()
        for token in (model.token_bos(), model.token_eos())
    )
    render = Jinja2ChatFormatter(model.metadata["tokenizer.chat_template"], eos, bos)

    def answer(messages: Any, max_tokens: int) -> Timing:
        times = [time.perf_counter()]
        prompt = model.tokenize(render(messages=messages).prompt.encode(), False, special=True)
        for token in model.generate(prompt, temp=0):
            times.append(time.perf_counter())
            if token == model.token_eos() or len(times) > max_tokens:
                break
        return Timing(times[1] - times[0], len(times) - 2, times[-1] - times[1])

    return answer


_loaded: list[Answer] = []  # in a subprocess


def _load_here(load: Callable[..., Answer], *arguments: object) -> int:
    _loaded.append(load(*arguments))
    return os.getpid()


def _answer_here(prompt: Prompt, max_tokens: int) -> Timing:
    return _loaded[0](prompt, max_tokens)


@contextmanager
def _in_subprocess(load: Callable[..., Answer], *arguments: object) -> Iterator[Running]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        pid = process.submit(_load_here, load, *arguments).result()
        yield Running(lambda *request: process.submit(_answer_here, *request).result(), pid)


def _call(url: str, body: object = None) -> Any:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(url, None if body is None else json.dumps(body).encode()) as response:
        return json.load(response)


@contextmanager
def llama_server(flags: Sequence[object]) -> Iterator[tuple[str, int]]:
    """Gives its URL and its process's id."""
    if not SERVER.exists():
        raise SystemExit(f"{SERVER} is missing. Run: benchmarks/build llama-server")
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    url = f"http://127.0.0.1:{port}/v1"
    command = [str(part) for part in (SERVER, "--host", "127.0.0.1", "--port", port, *flags)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            while True:
                try:
                    _call(f"{url}/health")
                    break
                except OSError:
                    if process.poll() is not None:
                        raise SystemExit(f"This did not start: {' '.join(command)}") from None
                    time.sleep(0.01)
            yield url, process.pid
        finally:
            process.terminate()


@contextmanager
def _serving(flags: list[object], room: Room) -> Iterator[Running]:
    def answer(prompt: Prompt, max_tokens: int) -> Timing:
        request: dict[str, object] = {"max_tokens": max_tokens, "temperature": 0}
        if _is_ids(prompt):
            request |= {"prompt": prompt, "cache_prompt": room.caches_ids}
            reply = _call(f"{url}/completions", request)
        else:
            reply = _call(f"{url}/chat/completions", request | {"messages": prompt})
        timings = reply["timings"]
        later, read = timings["predicted_n"] - 1, timings["prompt_n"]
        return Timing(timings["prompt_ms"] / 1e3, later, timings["predicted_ms"] / 1e3, read)

    with llama_server(flags) as (url, pid):
        yield Running(answer, pid)
