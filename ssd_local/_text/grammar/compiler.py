import ctypes
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from functools import cached_property, lru_cache

from ..._deadline import Deadline
from ..._limits import MOST_COMPILE_SECONDS
from ..._native import core

_POLL_SECONDS = 0.05
_MOST_AT_ONCE = 4


class GrammarCompiler:
    """For one vocabulary. A client tends to send the same schema or tools with every request."""

    def __init__(self, vocabulary: core.Vocabulary) -> None:
        self._vocabulary = vocabulary
        self._turns = threading.Semaphore(_MOST_AT_ONCE)

    def compile(self, lark: str, forces_tokens: bool) -> core.Grammar:
        """Raises `ValueError` with a reason, such as llguidance's complaint, and `Cancelled`.

        llguidance cannot be interrupted, but it has limits of its own. So it runs on a thread
        that can be left behind, and only a few of those run at once.
        """
        too_slow = f"it takes over {MOST_COMPILE_SECONDS} seconds to compile"
        deadline = Deadline(MOST_COMPILE_SECONDS, lambda: ValueError(too_slow))
        compile, outcome = self._cached, Future[core.Grammar]()

        def work() -> None:
            try:
                outcome.set_result(compile(lark, forces_tokens))
            except Exception as error:
                outcome.set_exception(error)
            finally:
                self._turns.release()

        while not self._turns.acquire(timeout=_POLL_SECONDS):
            deadline.check()
        threading.Thread(target=work, name="ssd-local grammar", daemon=True).start()
        while not wait([outcome], _POLL_SECONDS).done:
            deadline.check()
        return outcome.result()

    @cached_property
    def _cached(self) -> Callable[[str, bool], core.Grammar]:
        from llguidance import _lib

        library = ctypes.CDLL(_lib.__file__)

        def address_of(name: str) -> int:
            return ctypes.cast(library[name], ctypes.c_void_p).value or 0

        return lru_cache(maxsize=4)(core.GrammarCompiler(self._vocabulary, address_of).compile)


def reason_in(complaint: str) -> str:
    """llguidance's first line, without the position in a grammar that the user never saw."""
    if "u16::MAX" in complaint:  # It reports this limit as a failed assertion.
        return "it has too many rules"
    return complaint.partition("\n")[0].rpartition("JSON schema: ")[2][:200]
