"""One request's work, in a thread of its own, so that the event loop only moves bytes."""

import asyncio
import threading
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from typing import Any, TypeVar

from .._deadline import Cancelled, cancelled_by, check_cancellation
from .._errors import Error
from .._generation.reply import Reply
from .errors import RefusalError

Value = TypeVar("Value")


class Job:
    def __init__(self) -> None:
        self.replies: list[Reply] = []
        """They stop when the job does."""
        self.held = ExitStack()
        """What is put here is let go once the replies have stopped."""
        self._cancelled: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._thread = ThreadPoolExecutor(1, "ssd-local")
        self._cancellation = threading.Event()
        self._refusal = RefusalError(499, "The client has left.")

    def cancel(self, refusal: RefusalError | None = None) -> None:
        self._refusal = refusal or self._refusal
        self._cancellation.set()
        if not self._cancelled.done():
            self._cancelled.set_result(None)
        for reply in self.replies:
            reply.cancel()

    async def wait_for(self, future: "asyncio.Future[Value]") -> Value:
        """A cancelled job raises its refusal."""
        either: list[asyncio.Future[Any]] = [future, self._cancelled]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        if not future.done():
            raise self._refusal
        return future.result()

    async def run(self, work: Callable[[], Value]) -> Value:
        return await asyncio.wrap_future(self._thread.submit(work))

    async def prepare(self, work: Callable[[], Value]) -> Value:
        """Runs work that comes before a reply. A cancelled job raises its refusal."""

        def cancellable() -> Value:
            try:
                with cancelled_by(self._cancellation):
                    check_cancellation()
                    value = work()
                    check_cancellation()  # `cancel` may have missed the last reply.
                    return value
            except Cancelled:
                raise self._refusal from None

        return await self.run(cancellable)

    async def each_of(self, texts: Iterator[str]) -> AsyncIterator[str]:
        while (text := await self.run(lambda: next(texts, None))) is not None:
            yield text

    async def close(self) -> None:
        def close_replies() -> None:
            for reply in self.replies:
                with suppress(Error):  # The client has been told of it, or has left.
                    reply.close()

        self.cancel()
        with self.held:
            await self.run(close_replies)
        self._thread.shutdown(wait=False)
