"""One request's work, in a thread of its own, so that the event loop only moves bytes."""

import asyncio
import threading
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import TypeVar

from .._deadline import Cancelled, cancelled_by, check_cancellation
from .._errors import Error
from .._generation.reply import Reply
from .errors import RefusalError

Value = TypeVar("Value")


class Job:
    def __init__(self) -> None:
        self.replies: list[Reply] = []
        """They stop when the job does."""
        self._thread = ThreadPoolExecutor(1, "ssd-local")
        self._cancellation = threading.Event()
        self._refusal = RefusalError(499, "The client has left.")

    def cancel(self, refusal: RefusalError | None = None) -> None:
        self._refusal = refusal or self._refusal
        self._cancellation.set()
        for reply in self.replies:
            reply.cancel()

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
        await self.run(close_replies)
        self._thread.shutdown(wait=False)
