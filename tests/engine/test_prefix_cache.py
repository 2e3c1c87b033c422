import pytest

from ssd_local import Engine

from support import tiny
from support.reference import GREEDY, HAS_OUR_KERNELS, ROUNDING, shortfall

CHAT, SIDE = "The first of many turns. " * 6, "A title, please. " * 20


@pytest.mark.parametrize("kernels", ["auto", "stock"])
@pytest.mark.parametrize("family", ["llama", "gemma3"])
def test_a_side_request_leaves_a_chat_cached_and_its_reply_alone(tmp_path, family, kernels):
    model = tiny.write_model(tmp_path / "model.gguf", family=family, kind=tiny.Type.F32)
    options = {**GREEDY, "max_tokens": 30, "mode": "ssd", "logits": True}
    with Engine(model, model, prefix_cache=400, kernels=kernels) as engine:
        fresh = engine.generate(CHAT + "More.", **options)
        engine.reset()
        assert engine.generate(CHAT, **options).stats.cached_prompt_tokens == 0
        engine.generate(SIDE, seed=1)  # to the end of the context
        again = engine.generate(CHAT + "More.", **options)
    assert again.stats.cached_prompt_tokens == len(CHAT)
    assert shortfall(model, [*(CHAT + "More.").encode()], again.tokens) <= ROUNDING
    if kernels == "auto" and HAS_OUR_KERNELS:
        assert again.stats.reproducible
        assert again.logits.tobytes() == fresh.logits.tobytes()


@pytest.mark.parametrize(("size", "kept"), [(0, 0), (100, 100), ("auto", len(CHAT) - 1)])
def test_it_keeps_as_much_as_it_may(tiny_target, size, kept):
    with Engine(tiny_target, prefix_cache=size) as engine:
        results = [engine.generate(text, max_tokens=1) for text in (CHAT, SIDE, CHAT)]
    assert results[-1].stats.cached_prompt_tokens == kept


def test_a_recurrent_model_says_that_it_has_none(tmp_path, caplog):
    model = tiny.write_model(tmp_path / "model.gguf", family="jamba")
    with Engine(model, prefix_cache="auto") as engine:
        replies = [
            engine.generate(text, seed=1, max_tokens=5).tokens for text in (CHAT, SIDE, CHAT)
        ]
    assert replies[0] == replies[2]
    assert "only its last text stays cached" in caplog.text
