"""Prompts that are kept on disk, and read ahead."""

import json
import os
import shutil
import stat
from random import Random

import pytest
from gguf import GGMLQuantizationType as Type

from ssd_local import Engine

from support import command, tiny
from support.families import ALL, PLANNED
from support.reference import GREEDY, ROUNDING, needs_our_kernels, shortfall
from support.workers import running_worker

# The cache is skipped where reading is as quick as the disk, so these models are made slow to read.
SLOW_TO_READ = {"kind": Type.F32, "trained_context": 4096}
CHECKED = {**GREEDY, "max_tokens": 12, "logits": True}


def text(seed, length):
    return [*Random(seed).randbytes(length)]


def entries(folder, kind="*"):
    return sorted(folder.glob(f"prompts/v1/*/*.{kind}"))


def size_of(folder):
    return sum(file.stat().st_size for file in entries(folder))


def reply(model, prompt, folder, draft="none", **loading):
    with Engine(model, draft, cache_dir=folder, threads=1, **loading) as engine:
        return engine.generate(prompt, **CHECKED)


def assert_alike(model, prompt, result, fresh):
    if fresh.stats.reproducible:
        assert result.logits.tobytes() == fresh.logits.tobytes()
    else:
        assert shortfall(model, prompt, result.tokens) <= ROUNDING


@pytest.fixture(scope="module")
def dense(tmp_path_factory):
    return tiny.write_model(tmp_path_factory.mktemp("dense") / "dense.gguf", **SLOW_TO_READ)


def kinds_of_cache():
    everyday = {"llama", "gemma4", "qwen35", "jamba"}
    for family in (name for name, (add_layer, _) in ALL.items() if add_layer):
        for kernels in ("auto", "stock"):
            yield pytest.param(family, kernels, marks=[pytest.mark.slow] * (family not in everyday))


@pytest.mark.parametrize(("family", "kernels"), list(kinds_of_cache()))
def test_a_new_engine_goes_on_from_the_disk_as_if_it_had_read(tmp_path, family, kernels):
    model = tiny.write_model(tmp_path / "model.gguf", family=family, **SLOW_TO_READ)
    document = text(0, 1200)
    first = reply(model, document, tmp_path, kernels=kernels)
    assert first.stats.cached_prompt_tokens == 0
    # Where llama.cpp holds a recurrent state, none is stored just before the end of a prompt.
    is_theirs = family in ("mamba", "jamba") or (family in PLANNED and kernels == "stock")
    for prompt, least in [
        (document[:-3] + text(3, 9), 1000 if is_theirs else 1190),
        (document + first.tokens + text(1, 30), 1200),
        (document[:-100] + text(2, 20), 600),
    ]:
        result = reply(model, prompt, tmp_path, kernels=kernels)
        assert result.stats.cached_prompt_tokens >= least
        assert_alike(model, prompt, result, reply(model, prompt, None, kernels=kernels))


@needs_our_kernels
@pytest.mark.parametrize("family", ["llama", "gemma4", "qwen35"])
@pytest.mark.parametrize("cache_type", [pytest.param("f16", marks=pytest.mark.slow), "q8_0"])
def test_the_disk_and_memory_supply_parts_of_one_text(tmp_path, family, cache_type):
    """The cells lie in any order by then, and several replies share them."""
    random = Random(family)
    model = tiny.write_model(tmp_path / "model.gguf", family=family, **SLOW_TO_READ)
    texts = [text(seed, 600) for seed in range(3)]
    loading = {"cache_type": cache_type, "threads": 1, "ctx_size": 2048}
    cached = 0
    with (
        Engine(model, cache_dir=tmp_path, parallel=2, **loading) as one,
        Engine(model, cache_dir=tmp_path, **loading) as other,
        Engine(model, mode="ar", **loading) as plain,
    ):
        for seed in range(14):
            index = random.randrange(len(texts))
            kept = random.choice(texts)[: random.choice([300, 590, 1200])]
            prompt = kept + text(seed + 10, random.choice([1, 40, 300]))
            result = random.choice([one, other]).generate(prompt, mode="sd", **CHECKED)
            plain.reset()
            assert result.stats.reproducible
            assert result.logits.tobytes() == plain.generate(prompt, **CHECKED).logits.tobytes()
            texts[index] = prompt + result.tokens
            cached += result.stats.cached_prompt_tokens
    assert cached > 2000


@pytest.mark.parametrize("family", ["llama", pytest.param("gemma4", marks=pytest.mark.slow)])
def test_a_cache_on_a_device_is_kept_too(tmp_path, family):
    model = tiny.write_model(tmp_path / "model.gguf", family=family, **SLOW_TO_READ)
    prompt = text(0, 1700)
    with running_worker() as worker:
        *_, again = (
            reply(model, prompt, tmp_path, rpc=worker.address, device="RPC0") for _ in "12"
        )
    assert again.stats.cached_prompt_tokens > 1600
    assert shortfall(model, prompt, again.tokens) <= ROUNDING


@pytest.mark.parametrize("kernels", ["auto", "stock"])
def test_a_state_is_stored_without_the_guesses_that_were_rejected(tmp_path, kernels):
    model = tiny.write_model(tmp_path / "model.gguf", family="qwen35", **SLOW_TO_READ)
    draft = tiny.write_model(tmp_path / "draft.gguf", **SLOW_TO_READ)
    with Engine(model, draft, cache_dir=tmp_path, kernels=kernels, mode="sd") as engine:
        first = engine.generate(text(0, 200), max_tokens=60, **GREEDY)
    assert first.stats.accepted_tokens < first.stats.drafted_tokens
    prompt = text(0, 200) + first.tokens + text(1, 2)
    result = reply(model, prompt, tmp_path, kernels=kernels)
    assert result.stats.cached_prompt_tokens > 240
    fresh = reply(model, prompt, None, kernels=kernels)
    assert abs(result.logits[0] - fresh.logits[0]).max() <= ROUNDING


def test_the_draft_does_not_read_its_part_again(dense, tmp_path):
    draft = tiny.write_model(tmp_path / "draft.gguf", noise=0.1, **SLOW_TO_READ)
    reply(dense, text(0, 700), tmp_path, draft, mode="sd")
    (first,) = tmp_path.glob("prompts/v1/draft-*/0000000000000000-*.cells")
    first.write_bytes(first.read_bytes()[:-1])
    again = reply(dense, text(0, 700), tmp_path, draft, mode="sd")
    assert again.stats.accepted_tokens > 0
    assert not first.exists(), "only an attempt to restore it would have found the damage"


def test_what_is_learnt_outlives_the_engine_and_changes_no_token(dense, tmp_path):
    def run(folder, **loading):
        with Engine(dense, "none", cache_dir=folder, mode="sd", threads=1, **loading) as engine:
            return engine.generate(text(0, 9), max_tokens=100, **GREEDY)

    first = run(tmp_path)
    (file,) = entries(tmp_path, "examples")
    again, without = run(tmp_path, cache_bytes=1), run(tmp_path, cache_bytes=0)
    file.write_bytes(file.read_bytes()[:-1])
    damaged = run(tmp_path)
    assert shortfall(dense, text(0, 9), again.tokens) <= ROUNDING
    assert again.tokens == first.tokens or not first.stats.reproducible
    unaided = max(each.stats.accepted_tokens for each in (first, without, damaged))
    assert again.stats.accepted_tokens > unaided + 10
    assert not file.exists()


def test_texts_that_begin_alike_share_their_files(dense, tmp_path):
    reply(dense, text(0, 1024) + text(1, 20), tmp_path)
    alone = size_of(tmp_path)
    reply(dense, text(0, 1024) + text(2, 20), tmp_path)
    reply(dense, text(0, 1024) + text(2, 90), tmp_path)
    assert alone < size_of(tmp_path) < 1.2 * alone


def test_only_the_owner_can_read_it(dense, tmp_path):
    before = os.umask(0)
    try:
        reply(dense, text(0, 300), tmp_path)
    finally:
        os.umask(before)
    root = tmp_path / "prompts" / "v1"
    modes = {
        (path.is_dir(), stat.S_IMODE(path.stat().st_mode)) for path in (root, *root.rglob("*"))
    }
    assert modes == {(True, 0o700), (False, 0o600)}


def test_the_least_recently_used_goes_first_and_no_other_file(dense, tmp_path):
    reply(dense, text(0, 1000), tmp_path)
    most = int(2.5 * size_of(tmp_path))
    (own := entries(tmp_path)[0].with_name("notes")).write_text("mine")

    def cached(seed, length=1000):
        result = reply(dense, text(seed, length), tmp_path, cache_bytes=most)
        assert size_of(tmp_path) <= most
        return result.stats.cached_prompt_tokens

    assert [cached(seed) for seed in (1, 0, 2, 0)] == [0, 999, 0, 999]
    assert cached(1) in (256, 512)
    assert cached(3, 4000) == 0
    assert cached(3, 4000) == 2304
    assert own.read_text() == "mine"


def test_other_weights_or_settings_never_get_an_entry(dense, tmp_path):
    model, prompt = shutil.copy2(dense, tmp_path / "model.gguf"), text(0, 300)

    def cached(**loading):
        return reply(model, prompt, tmp_path, **loading).stats.cached_prompt_tokens

    assert [cached(), cached(ctx_size=512, parallel=2)] == [0, 299]
    assert cached(cache_type="q8_0") == 0
    times = model.stat()
    model.write_bytes(tiny.write_model(tmp_path / "new.gguf", noise=1, **SLOW_TO_READ).read_bytes())
    os.utime(model, ns=(times.st_atime_ns, times.st_mtime_ns))
    assert (model.stat().st_size, cached()) == (times.st_size, 0)


@needs_our_kernels
@pytest.mark.parametrize("family", ["llama", "qwen35"])
def test_any_damage_costs_only_a_second_reading(tmp_path, family):
    model = tiny.write_model(tmp_path / "model.gguf", family=family, **SLOW_TO_READ)
    random, prompt = Random(0), text(0, 700)
    with Engine(model, cache_dir=tmp_path / "whole", threads=1) as engine:
        fresh = engine.generate(prompt, **CHECKED)
    cached = set()
    for trial in range(12):
        folder = shutil.copytree(tmp_path / "whole", tmp_path / str(trial))
        file, other = random.sample(entries(folder), 2)
        data = bytearray(file.read_bytes())
        data[random.randrange(random.choice([40, 1000, len(data)]))] ^= 1 << random.randrange(8)
        file.write_bytes([data, data[: len(data) // 2], b"", other.read_bytes()][trial % 4])
        result = reply(model, prompt, folder)
        assert result.logits.tobytes() == fresh.logits.tobytes()
        cached.add(result.stats.cached_prompt_tokens)
    assert len(cached) > 1
    assert reply(model, prompt, folder).stats.cached_prompt_tokens > 600


ON_A_FULL_DISK = """
import resource, sys, ssd_local
resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))
with ssd_local.Engine(sys.argv[1], cache_dir=sys.argv[2]) as engine:
    print(len(engine.generate([7] * 1000, max_tokens=5).tokens))
"""


def test_a_full_disk_leaves_the_reply_alone_and_no_file(dense, tmp_path):
    done = command.python(ON_A_FULL_DISK, dense, tmp_path)
    assert (done.returncode, done.stdout, done.stderr) == (0, "5\n", "")
    assert (len([*tmp_path.glob("prompts/v1/*")]), entries(tmp_path)) == (1, [])


def test_a_folder_that_cannot_be_used_is_reported(dense, caplog):
    assert reply(dense, text(0, 100), dense).tokens
    assert "Prompts cannot be kept in" in caplog.text
    with pytest.raises(ValueError, match="cache_bytes needs a cache_dir"):
        Engine(dense, cache_bytes=1)


# Two children write at once. Both are killed once the folder has changed a seeded number of times.
KILLED_WHILE_WRITING = """
import os, random, signal, sys, time, ssd_local
from pathlib import Path
model, root, kills = sys.argv[1], Path(sys.argv[2]), int(sys.argv[3])
options = {"seed": 1, "max_tokens": 8, "logits": True}
cached = 0
for seed in range(kills):
    moment = random.Random(seed)
    prompt, folder = [*moment.randbytes(1500)], root / str(seed)
    children = []
    for _ in range(2):
        if (child := os.fork()) == 0:
            with ssd_local.Engine(model, cache_dir=folder, threads=1) as engine:
                engine.generate(prompt, **options)
            (folder / "done").touch()
            time.sleep(200)
            os._exit(0)
        children.append(child)
    seen, changes = set(), moment.randint(1, 12)
    while len(seen) < changes and not (folder / "done").exists():
        seen |= {*folder.glob("prompts/v1/*/*")}
    for child in children:
        os.kill(child, signal.SIGKILL)
    for child in children:
        os.waitpid(child, 0)
    results = []
    for cache_dir in (folder, None):
        with ssd_local.Engine(model, cache_dir=cache_dir, threads=1) as engine:
            results.append(engine.generate(prompt, **options))
    assert results[0].logits.tobytes() == results[1].logits.tobytes()
    cached += 0 < results[0].stats.cached_prompt_tokens < 1490
print(cached)
"""


@needs_our_kernels
@pytest.mark.slow
@pytest.mark.parametrize("family", ["llama", "qwen35"])
def test_fifty_kills_while_writing_change_no_later_reply(tmp_path, family):
    model = tiny.write_model(tmp_path / "model.gguf", family=family, **SLOW_TO_READ)
    done = command.python(KILLED_WHILE_WRITING, model, tmp_path, 50)
    assert (done.returncode, done.stderr) == (0, "")
    partly_cached = int(done.stdout)
    assert partly_cached > 0


@pytest.mark.parametrize("family", ["llama", "qwen35"])
def test_a_prefill_is_used_by_the_next_call(tmp_path, family):
    model = tiny.write_model(tmp_path / "model.gguf", family=family, **SLOW_TO_READ)
    messages, progress = [{"role": "user", "content": "A long document. " * 40}], []
    with Engine(model, model, mode="sd") as engine:
        stats = engine.prefill(messages, on_progress=progress.append)
        result = engine.generate(messages, **CHECKED)
        prompt = engine.encode(messages)
    assert (stats.generated_tokens, stats.cached_prompt_tokens) == (0, 0)
    assert progress[-1].done == progress[-1].total == stats.prompt_tokens == len(prompt)
    assert result.stats.cached_prompt_tokens >= len(prompt) - 128
    assert_alike(model, prompt, result, reply(model, prompt, None))


def test_an_interrupted_prefill_keeps_what_it_read(long_target, tmp_path):
    prompt = text(0, 90_000)

    def interrupt(progress):
        if progress.done >= 2000:
            raise KeyboardInterrupt

    with Engine(long_target, cache_dir=tmp_path) as engine:
        with pytest.raises(KeyboardInterrupt):
            engine.prefill(prompt, on_progress=interrupt)
        assert engine.prefill(prompt[:2000]).cached_prompt_tokens == 1999
    assert reply(long_target, prompt[:2000], tmp_path).stats.cached_prompt_tokens == 1999


def test_the_commands_keep_list_and_clear_prompts(dense):
    def cached(*flags):
        done = command.in_process("run", "-m", dense, "-n", 1, "--json", *flags, "Hello. " * 50)
        return json.loads(done.stdout)["stats"]["cached_prompt_tokens"] > 0

    def listed():
        return json.loads(command.in_process("cache", "--json").stdout)

    assert (cached("--no-history"), cached("--cache-bytes", 0), listed()["bytes"]) == (0, 0, 0)
    assert (cached(), cached(), cached("--no-history")) == (False, True, False)
    assert [each["model"] for each in listed()["models"]] == ["dense"]
    assert "dense" in command.in_process("cache").stdout
    assert "Removed" in command.in_process("cache", "--clear").stdout
    assert (listed()["models"], cached()) == ([], False)
    refused = command.in_process("run", "-m", dense, "--no-history", "--cache-bytes", 9, "Hi")
    assert (refused.exit_code, "keeps no prompt" in refused.stderr) == (2, True)
