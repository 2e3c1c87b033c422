import asyncio
from threading import get_ident

import pytest

from ssd_local import PromptError

from support.slow_work import ENDLESS_STEPS, never_ending


async def drain(stream):
    async for _ in stream:
        pass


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


def test_closing_keeps_what_was_unread(engine):
    async def main():
        async with engine.astream("Hello", max_tokens=400, mode="ar") as stream:
            engine.reset()  # which waits for the reply's end
        return stream.result

    assert len(asyncio.run(main()).tokens) == 400


@pytest.mark.parametrize("step", ENDLESS_STEPS)
def test_slow_work_leaves_the_loop_free_and_is_cancelled_with_its_task(engine, step):
    async def main():
        stream = engine.astream("Hello", json_schema={"const": 1})
        reading = asyncio.create_task(drain(stream))
        await asyncio.to_thread(has_begun.wait, 30)
        reading.cancel()
        await stream.aclose()
        return stream.result.finish_reason

    with never_ending(step) as has_begun:
        assert asyncio.run(main()) == "cancelled"


def test_progress_and_errors_reach_the_loops_thread(engine):
    async def main():
        threads = set()
        await drain(
            engine.astream("Hi", max_tokens=1, on_progress=lambda _: threads.add(get_ident()))
        )
        with pytest.raises(PromptError, match="empty"):
            async with engine.astream(""):
                pytest.fail("the block was entered")
        with pytest.raises(ValueError, match="temperature"):
            await drain(engine.astream("Hi", temperature=-1))
        return threads

    assert asyncio.run(main()) == {get_ident()}
