from typing import Self

from .._closing import Closing
from .._generation.reply import Reply
from .._result import Chunk, Result


class Stream(Closing):
    """A reply in the making: an iterator of `Chunk`s, made by `Engine.stream`.

    The engine works ahead of the reader. Leaving a `with` block, or dropping the stream, stops it.
    """

    def __init__(self, reply: Reply) -> None:
        self._reply = reply

    @property
    def result(self) -> Result | None:
        """Set once the stream has ended."""
        return self._reply.result

    def cancel(self) -> None:
        """Stops the reply, from any thread. What was already made can still be read."""
        self._reply.cancel()

    def close(self) -> None:
        """Stops the reply, waits for that, and sets `result`."""
        self._reply.close()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Chunk:
        return next(self._reply)
