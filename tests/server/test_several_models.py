"""A server of several real files."""

import json
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from random import Random

import openai
import pytest
from prometheus_client.parser import text_string_to_metric_families

from ssd_local import Embedder, Engine
from ssd_local._cores import Cores
from ssd_local._devices.machine import Machine
from ssd_local._devices.placement import RAM
from ssd_local._loading.setup import check_setup
from ssd_local._models.ids import by_id
from ssd_local._progress import ignore_progress
from ssd_local._server.listing import ListedModel

from support import heads, tiny
from support.command import fail
from support.pictures import write_projector
from support.reference import needs_our_kernels
from support.server import HELLO, serving

WRITERS = ["a", "b", "c"]
COMPLETE = "/v1/completions"


@pytest.fixture(scope="module")
def folder(tmp_path_factory, real_embedder):
    (nested := (folder := tmp_path_factory.mktemp("models")) / "nested").mkdir()
    tiny.write_model(folder / "a.gguf", trained_context=4096)
    tiny.write_model(folder / "b.gguf", noise=1, tensors_per_shard=11, trained_context=4096)
    tiny.write_model(nested / "c.gguf", noise=2, trained_context=4096)
    (folder / "embedder.gguf").symlink_to(real_embedder)
    (folder / "cut.gguf").write_bytes((folder / "a.gguf").read_bytes()[:50_000])
    heads.write_eagle(folder / "head.gguf")
    write_projector(folder / "mmproj-other.gguf")
    return folder


@pytest.fixture(scope="module")
def server(folder):
    with serving("--models-dir", folder, "--max-models", 2) as server:
        yield server


def path_of(folder, id):
    return min(folder.rglob(f"{id}[-.]*gguf"))


def metrics(server):
    with server.send("GET", "/metrics") as connection:
        families = text_string_to_metric_families(connection.getresponse().read().decode())
    return {(s.name, s.labels["model"]): s.value for family in families for s in family.samples}


def test_every_protocol_chooses_by_id(server, folder):
    client = server.client()
    assert [each.id for each in client.models.list()] == ["a", "b", "cut", "embedder", "c"]
    assert [each.id for each in server.anthropic().models.list()][-1] == "c"
    texts = set()
    for id in WRITERS:
        with Engine(path_of(folder, id)) as engine:
            texts.add(text := engine.generate(HELLO, temperature=0, max_tokens=16).text)
        greedy = {"model": id, "extra_body": {"temperature": 0}}
        chat = client.chat.completions.create(messages=HELLO, max_tokens=16, **greedy)
        assert (chat.model, chat.choices[0].message.content) == (id, text)
        assert (
            client.responses.create(input=HELLO, max_output_tokens=16, **greedy).output_text == text
        )
        message = server.anthropic().messages.create(messages=HELLO, max_tokens=16, **greedy)
        assert message.content[0].text == text
    assert len(texts) == len(WRITERS)

    with Embedder(folder / "embedder.gguf") as embedder:
        (vector,) = embedder.embed(["tide"])
    assert client.embeddings.create(model="embedder", input="tide").data[0].embedding == [*vector]


def test_with_no_name_the_first_that_suits_answers(server):
    assert server.ask("POST", COMPLETE, {"prompt": "Hi"})[1]["model"] == "a"
    assert server.ask("POST", "/v1/embeddings", {"input": "Hi"})[1]["model"] == "embedder"
    status, body = server.ask("POST", COMPLETE, {"prompt": "Hi", "model": "embedder"})
    assert (status, "is an embedder" in body["error"]["message"]) == (400, True)


def test_a_request_can_name_no_path_and_no_repository(hub, folder, tiny_target, monkeypatch):
    hub.repositories["acme/tiny"] = {"tiny-Q4_K_M.gguf": tiny_target.read_bytes()}
    hub.repositories["acme/other"] = hub.repositories["acme/tiny"]
    for name, value in hub.env.items():
        monkeypatch.setenv(name, value)
    with serving("-m", folder / "a.gguf", "-m", "acme/tiny", "--keep-alive", 0) as server:
        asked = len(hub.requests)
        for name in (str(tiny_target), str(folder / "a.gguf"), "../a", "b", "acme/other", ["a"]):
            status, body = server.ask("POST", COMPLETE, {"prompt": "Hi", "model": name})
            assert (status, body["error"]["code"]) == (404, "model_not_found")
        assert server.client().models.retrieve("acme/tiny").id == "acme/tiny"
        shutil.rmtree(hub.home / "hf")
        status, body = server.ask("POST", COMPLETE, {"prompt": "Hi", "model": "acme/tiny"})
        assert (status, "does not exist" in body["error"]["message"]) == (500, True)
        assert len(hub.requests) == asked


def test_a_damaged_file_harms_no_other(server):
    create = server.client().completions.create
    for id in "ab":
        create(model=id, prompt="Hi")
    with pytest.raises(openai.InternalServerError, match=r"cut\.gguf does not load"):
        create(model="cut", prompt="Hi")
    found = metrics(server)
    assert [found["ssd_local_model_loaded", id] for id in ("a", "b", "cut")] == [1, 1, 0]
    assert found["ssd_local_model_load_failures_total", "cut"] == 1


def test_metrics_add_up_the_replies(server):
    before = metrics(server)
    body = {"model": "b", "prompt": "ab" * 40 + "Count me", "max_tokens": 60, "temperature": 0}
    stats = [server.ask("POST", COMPLETE, body)[1]["ssd_local"] for _ in range(2)]
    server.wait_for_requests(0)
    after = metrics(server)

    def growth(name, model="b"):
        return after[name, model] - before[name, model]

    assert growth("llamacpp:tokens_predicted_total") == 120
    assert growth("llamacpp:tokens_predicted_total", "a") == 0
    assert growth("llamacpp:prompt_tokens_total") == 48 + 1
    assert growth("ssd_local_cached_prompt_tokens_total") == 47
    accepted = sum(each["accepted_tokens"] for each in stats)
    assert growth("llamacpp:spec_decode_num_accepted_tokens_total") == accepted
    assert after["llamacpp:predicted_tokens_seconds", "b"] > 0


def test_metrics_tell_running_from_waiting(long_target):
    endless = {"prompt": "Hi", "max_tokens": -1}
    with serving("-m", long_target, "--parallel", 1, "-c", 100_000) as server:
        with server.send("POST", COMPLETE, endless), server.send("POST", COMPLETE, endless):
            server.wait_for_requests(2)
            found = metrics(server)
        kinds = ("processing", "deferred")
        assert [found[f"llamacpp:requests_{kind}", "long.gguf"] for kind in kinds] == [1, 1]


def test_one_model_is_unloaded_too_and_comes_back_under_any_name(tiny_target):
    with serving("-m", tiny_target, "--keep-alive", 0.05) as server:
        for loads in (1, 2):
            deadline = time.monotonic() + 30
            while (found := metrics(server))["ssd_local_model_loaded", "target.gguf"]:
                assert time.monotonic() < deadline
            assert found["ssd_local_model_loads_total", "target.gguf"] == loads
            assert server.ask("POST", COMPLETE, {"prompt": "Hi", "model": "any"})[0] == 200


@needs_our_kernels
def test_twenty_clients_of_whom_a_third_leave(server, folder):
    random = Random(0)
    asked = [
        {"model": random.choice(WRITERS), "prompt": [*random.randbytes(30)], "seed": seed}
        for seed in range(200)
    ]

    def ask(body):
        leaves = body["seed"] % 3 == 0
        with server.send(
            "POST", COMPLETE, body | {"max_tokens": 2000 if leaves else 24, "stream": leaves}
        ) as connection:
            if not leaves:
                return json.load(connection.getresponse())["choices"][0]["text"]
            if body["seed"] % 2:  # The others leave while they wait.
                connection.getresponse().read(99)
            return None

    loads = sum(metrics(server)["ssd_local_model_loads_total", id] for id in WRITERS)
    with ThreadPoolExecutor(20) as clients:
        texts = list(clients.map(ask, asked))
    server.wait_for_requests(0)
    assert sum(metrics(server)["ssd_local_model_loads_total", id] for id in WRITERS) > loads + 3
    for id in WRITERS:
        with Engine(path_of(folder, id)) as engine:
            for body, text in zip(asked, texts, strict=True):
                if body["model"] == id and body["seed"] % 3:
                    assert (
                        text
                        == engine.generate(body["prompt"], seed=body["seed"], max_tokens=24).text
                    )


def test_a_plan_counts_the_whole_context_and_keeps_to_it(tmp_path):
    path = tiny.write_model(tmp_path / "long.gguf", layers=8, trained_context=2**18)
    model = ListedModel.fetched("long", check_setup(path, None, {}), ignore_progress)
    small, large = (model.plan(Machine(Cores(2, 2), size)) for size in (2**29, 2**34))
    assert 2**28 < small.memory[RAM] < 2**29 < large.memory[RAM]
    with small.load(ignore_progress) as generator:
        assert 4096 < generator.model.context < 2**18


def test_ids_tell_files_of_one_stem_apart():
    names = [
        "x/m.gguf",
        "y/m.gguf",
        "./x/m.gguf",
        "n-00001-of-00002.gguf",
        "acme/m:Q8_0",
        "smollm2",
    ]
    assert [*by_id(names)] == ["x/m", "y/m", "n", "acme/m:Q8_0", "smollm2"]
    with pytest.raises(ValueError, match="both be called x/m"):
        by_id(["one/x/m.gguf", "two/x/m.gguf"])


def test_flags_that_cannot_hold_for_all_are_refused(folder, tmp_path):
    both = "serve", "--port", 0, "-m", folder / "a.gguf", "-m", folder / "embedder.gguf"
    assert "--lora is for one model" in fail(2, *both, "--lora", "adapter.gguf")
    assert "a.gguf, mode 'ssd' needs a draft" in fail(2, *both, "--mode", "ssd")
    assert "does not exist" in fail(1, *both, "-m", tmp_path / "missing.gguf")
    assert "holds no model" in fail(1, "serve", "--models-dir", tmp_path)
