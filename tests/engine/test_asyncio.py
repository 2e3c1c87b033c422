import asyncio
from unittest.mock import patch

import pytest


def test_astream_gives_what_stream_gives(engine):
    async def read(seed):
        async with engine.astream("Hello", seed=seed, max_tokens=30) as stream:
            text = "".join([chunk.text async for chunk in stream])
        assert text == stream.result.text
        return text

    async def read_many():
        return await asyncio.gather(*map(read, range(12)))

    expected = [engine.generate("Hello", seed=seed, max_tokens=30).text for seed in range(12)]
    assert asyncio.run(read_many()) == expected


def test_the_loop_runs_while_a_stream_waits_and_cancelling_a_task_stops_its_reply(endless):
    async def drain(stream):
        async for _ in stream:
            pass

    async def main():
        first, second = endless.astream("Hello"), endless.astream("Hi", max_tokens=3)
        running, waiting = asyncio.create_task(drain(first)), asyncio.create_task(drain(second))
        await asyncio.sleep(0.05)
        assert not waiting.done()
        running.cancel()
        await waiting
        with pytest.raises(asyncio.CancelledError):
            await running
        await first.aclose()
        return first.result.finish_reason, second.result.finish_reason

    assert asyncio.run(main()) == ("cancelled", "length")


def test_closing_does_not_wait_once_for_each_unread_chunk(engine):
    stream = engine.astream("Hello", max_tokens=400, mode="ar")
    engine.reset()  # which waits for the reply's end
    with patch.object(stream, "_await_output", wraps=stream._await_output) as waits:
        asyncio.run(stream.aclose())
    assert len(stream.result.tokens) == 400
    assert waits.call_count < 10
