"""Several replies at once on one engine."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

from ssd_local import Engine, GenerationError

from support.reference import needs_our_kernels

pytestmark = needs_our_kernels
MODES = ["auto", "sd", "ssd", "ar"]


def request(number, **options):
    prompt = "A shared beginning. " * (number % 3) + f"Number {number} " * (1 + number % 5)
    return {"prompt": prompt, "seed": number, "max_tokens": 60, **options}


@pytest.fixture(scope="module")
def shared(long_target, tiny_draft):
    with Engine(long_target, tiny_draft, ctx_size=20_000, parallel=4) as engine:
        yield engine


@pytest.mark.parametrize("ctx_size", [160, 2000], ids=["crowded", "roomy"])
def test_a_seed_gives_the_same_tokens_alone_or_in_company(
    long_target, tiny_draft, engine, ctx_size
):
    requests = [request(number, mode=MODES[number % 4]) for number in range(16)]
    with (
        Engine(long_target, tiny_draft, ctx_size=ctx_size, parallel=4) as crowd,
        ThreadPoolExecutor(6) as pool,
    ):
        results = list(pool.map(lambda each: crowd.generate(**each), requests))
    assert [each.tokens for each in results] == [
        engine.generate(**each).tokens for each in requests
    ]
    assert all(each.stats.reproducible for each in results)


def test_tasks_do_not_wait_for_an_endless_reply(shared, engine):
    async def text(number):
        return "".join([chunk.text async for chunk in shared.astream(**request(number))])

    async def texts():
        async with shared.astream("Hi") as endless:
            found = await asyncio.gather(*map(text, range(5)))
        return found, endless.result.finish_reason

    assert shared.parallel == 4
    expected = [engine.generate(**request(number)).text for number in range(5)]
    assert asyncio.run(texts()) == (expected, "cancelled")


def test_a_failed_constraint_touches_only_its_own_reply(shared, engine):
    others = [shared.stream(**request(number, max_tokens=300)) for number in range(3)]
    with pytest.raises(GenerationError):
        shared.generate("Hi", grammar='root ::= "cdefg"', logit_bias={ord("g"): float("-inf")})
    for number, stream in enumerate(others):
        text = "".join(chunk.text for chunk in stream)
        assert text == engine.generate(**request(number, max_tokens=300)).text
