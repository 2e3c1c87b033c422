"""A name that is added here has to be kept for good."""

import ssd_local
from ssd_local._cli import main


def public(thing):
    return {name for name in dir(thing) if not name.startswith("_")}


def test_the_package():
    errors = {"Error", "DeviceError", "GenerationError", "ModelError", "PromptError"}
    errors |= {"SchemaMismatchError"}
    data = {"Chunk", "Logprob", "Progress", "Result", "Stats", "Tally"}
    data |= {"ToolCall", "ToolCallDelta"}
    classes = {"Engine", "Embedder", "Reranker", "Llama", "Stream", "AsyncStream"}
    helpers = {"LlamaGrammar", "LlamaState", "LlamaRAMCache", "LlamaDiskCache"}
    helpers |= {"LlamaPromptLookupDecoding", "MinTokensLogitsProcessor"}
    helpers |= {"LogitsProcessorList", "StoppingCriteriaList"}
    assert set(ssd_local.__all__) == classes | helpers | errors | data
    assert all(getattr(ssd_local, name).__doc__ for name in classes | errors | data)
    assert all(isinstance(getattr(ssd_local, name), type) for name in helpers)


def test_an_engine_and_its_streams(engine):
    calls = {"generate", "stream", "astream", "create_completion", "create_chat_completion"}
    facts = {"ctx_size", "model_path", "parallel"}
    assert public(engine) == calls | facts | {"encode", "decode", "prefill", "reset", "close"}
    assert public(engine.stream("Hi")) == {"cancel", "close", "result"}
    assert public(engine.astream("Hi")) == {"cancel", "aclose", "result"}


def test_the_commands():
    fixed = {"run", "chat", "bench", "pull", "models", "doctor", "serve", "rm"}
    assert set(main.commands) == fixed | {"cache", "embed", "placements", "worker"}
