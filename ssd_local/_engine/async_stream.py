import asyncio
import threading
import weakref
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields
from typing import Any, Self

from .._deadline import Cancelled, cancelled_by
from .._generation.reply import Reply
from .._progress import OnProgress, Progress
from .._result import Chunk, Result, Stats

_POLL_SECONDS = 0.25  # It is short, because the interpreter waits for the thread at exit.
_PATIENCE_SECONDS = 1.0


class _Reader:
    """The work of an `AsyncStream`'s thread. What it finds waits in `items`, so none is lost."""

    def __init__(self) -> None:
        self.items: deque[Chunk | Progress | Exception] = deque()
        self.reply: Reply | None = None
        self.cancellation = threading.Event()
        self.was_tried = threading.Event()

    @property
    def ended(self) -> bool:
        return self.was_tried.is_set() and (self.reply is None or self.reply.ended)

    def start(self, make: Callable[[OnProgress], Reply], earlier: threading.Event | None) -> None:
        if earlier is not None:  # Calls keep their order, unless one is slow to prepare.
            earlier.wait(_PATIENCE_SECONDS)
        try:
            with cancelled_by(self.cancellation):
                self.reply = make(self.items.append)
            if self.cancellation.is_set():
                self.reply.cancel()
        except Cancelled:
            pass
        except Exception as error:
            self.items.append(error)
        finally:
            self.was_tried.set()

    def read(self) -> None:
        try:
            if self.reply and not self.ended and (chunk := self.reply.poll(_POLL_SECONDS)):
                self.items.append(chunk)
        except Exception as error:
            self.items.append(error)

    def close(self) -> None:
        try:
            if self.reply:
                self.reply.close()
        finally:
            self.items.clear()


class AsyncStream:
    """A `Stream` for asyncio, made by `Engine.astream`. All of its work runs in a thread.

    Leaving an `async with` block, cancelling the task that awaits it, or dropping it, stops it.
    """

    def __init__(
        self,
        make: Callable[[OnProgress], Reply],
        on_progress: OnProgress,
        earlier: threading.Event | None,
    ) -> None:
        self._reader = _Reader()
        self._on_progress = on_progress
        # Streams that wait for their turn could fill the loop's own executor.
        self._thread = ThreadPoolExecutor(1, "ssd-local")
        self._thread.submit(self._reader.start, make, earlier)
        weakref.finalize(self, self._reader.cancellation.set)

    @property
    def result(self) -> Result | None:
        """Set once the stream has ended."""
        reader = self._reader
        if reader.ended and reader.reply is None and reader.cancellation.is_set():
            nothing: list[Any] = [0] * (len(fields(Stats)) - 2)
            return Result("", [], "cancelled", 0, Stats("ar", False, *nothing))
        return reader.reply.result if reader.reply else None

    def cancel(self) -> None:
        """Stops the reply, from any thread. What was already made can still be read."""
        self._reader.cancellation.set()
        if reply := self._reader.reply:
            reply.cancel()

    async def aclose(self) -> None:
        """Stops the reply, waits for that, and sets `result`."""
        self.cancel()
        await self._in_thread(self._reader.close)

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Chunk:
        reader = self._reader
        while True:
            if not reader.items:
                await self._in_thread(reader.read)
            match reader.items.popleft() if reader.items else None:
                case Chunk() as chunk:
                    return chunk
                case Progress() as progress:
                    self._on_progress(progress)
                case Exception() as error:
                    raise error
                case None if reader.ended:
                    raise StopAsyncIteration

    async def __aenter__(self) -> Self:
        await self._in_thread(lambda: None)  # This returns once the reply has started.
        if self._reader.reply is None:
            await anext(self, None)  # This raises the error that the start met.
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def _in_thread(self, work: Callable[[], None]) -> None:
        try:
            await asyncio.wrap_future(self._thread.submit(work))
        except asyncio.CancelledError:
            self.cancel()
            raise
