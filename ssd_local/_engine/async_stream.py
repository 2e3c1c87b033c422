import asyncio
from concurrent.futures import ThreadPoolExecutor
from typing import Self

from .._result import Chunk, Result
from .stream import Stream

_POLL_SECONDS = 0.25  # the interpreter waits for this thread at exit


class AsyncStream:
    """A `Stream` for asyncio, made by `Engine.astream`.

    Leaving an `async with` block, cancelling the task that awaits it, or dropping it, stops it.
    """

    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        # Streams that wait for their turn could fill the loop's own executor.
        self._waiter = ThreadPoolExecutor(1, "ssd-local")

    @property
    def result(self) -> Result | None:
        """Set once the stream has ended."""
        return self._stream.result

    def cancel(self) -> None:
        """Stops the reply, from any thread. What was already made can still be read."""
        self._stream.cancel()

    async def aclose(self) -> None:
        """Stops the reply, waits for that, and sets `result`."""
        self._stream._abandon()
        async for _ in self:
            # Thousands of chunks may be unread, and each wait is a trip to another thread.
            while not self._ended and self._take() is not None:
                pass

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Chunk:
        while not self._ended:
            await self._await_output(_POLL_SECONDS)
            if (chunk := self._take()) is not None:
                return chunk
        self._waiter.shutdown(wait=False)
        raise StopAsyncIteration

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    @property
    def _ended(self) -> bool:
        return self._stream._ended

    @property
    def _prompt_tokens(self) -> int:
        return self._stream._call.prompt_tokens

    async def _await_output(self, seconds: float) -> None:
        """Only the waiting leaves the loop's thread, so no chunk is ever lost on the way."""
        try:
            waiting = self._waiter.submit(self._stream._thread.await_output, seconds)
            await asyncio.wrap_future(waiting)
        except asyncio.CancelledError:
            self.cancel()
            raise

    def _take(self) -> Chunk | None:
        return self._stream._take()
