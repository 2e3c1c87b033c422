"""Loads models as requests need them, and unloads idle ones. Only the event loop may call it."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from .._devices.hardware import free_ram_now
from .._devices.machine import Machine
from .._devices.placement import RAM, Memory, room_in
from .._errors import Error
from .._platform import give_back_memory
from .._progress import Progress
from .listing import ListedModel, Loaded

Lease = asyncio.Future[Loaded]
"""It is a request's hold on a model, and has its result once that is loaded."""

logger = logging.getLogger("ssd_local.server")


@dataclass(eq=False)
class Slot:
    """One listed model, and the requests for it."""

    model: ListedModel
    loaded: Loaded | None = None
    memory: Memory = field(default_factory=Counter)
    """This much is set aside for it while it is loaded."""
    users: set[Lease] = field(default_factory=set)
    waiting: set[Lease] = field(default_factory=set)
    last_used: float = 0
    loads: int = 0
    failures: int = 0
    turn: "asyncio.Task[None] | None" = None
    """This task will let the waiting requests in."""
    expiry: asyncio.TimerHandle | None = None


class Pool:
    """Models load one at a time, in the order in which they were asked for.

    If busy models are in the way of one, they take no new request until it has loaded. So none
    waits for ever, and no reply is cut short.
    """

    def __init__(
        self,
        models: Sequence[ListedModel],
        survey: Callable[[], Machine],
        most_loaded: int | None = None,
        keep_alive: float | None = None,
    ) -> None:
        """`survey` describes the machine. It is called only while no model is loaded."""
        self.slots = {model.id: Slot(model) for model in models}
        self._survey = survey
        self._most_loaded = most_loaded or len(models)
        self._keep_alive = keep_alive
        self._machine: Machine | None = None
        self._turns = asyncio.Lock()
        self._one_went_idle = asyncio.Event()
        self._draining: Collection[Slot] = ()
        self._expiring: set[asyncio.Task[None]] = set()
        self._is_closed = False

    def start(self) -> None:
        """Begins the keep-alive of any model that was loaded before the event loop ran."""
        for slot in self._loaded():
            self._let_expire(slot)

    @contextmanager
    def lease(self, slot: Slot) -> Iterator[Lease]:
        """The model stays loaded until the block ends. A failure to load is the lease's error."""
        lease: Lease = asyncio.get_running_loop().create_future()
        slot.waiting.add(lease)
        if slot.loaded is not None and slot not in self._draining:
            self._admit(slot)
        elif slot.turn is None:
            slot.turn = asyncio.create_task(self._take_turn(slot))
        try:
            yield lease
        finally:
            slot.waiting.discard(lease)
            if lease in slot.users:
                slot.users.remove(lease)
                slot.last_used = time.monotonic()
                self._let_expire(slot)
            self._one_went_idle.set()

    def close(self) -> None:
        """Any thread may call this. It stops every reply."""
        self._is_closed = True
        for slot in self.slots.values():
            if (loaded := slot.loaded) is not None:
                loaded.close()

    def _loaded(self) -> list[Slot]:
        return [slot for slot in self.slots.values() if slot.loaded is not None]

    def _admit(self, slot: Slot) -> None:
        assert slot.loaded is not None
        while slot.waiting:
            slot.users.add(lease := slot.waiting.pop())
            lease.set_result(slot.loaded)
        self._let_expire(slot)

    async def _take_turn(self, slot: Slot) -> None:
        async with self._turns:
            try:
                if slot.loaded is None and slot.waiting:
                    await self._load(slot)
            except Exception as error:  # Whatever it is, only this model's requests may suffer.
                slot.failures += 1
                logger.info("%s: does not load", slot.model.id)
                while slot.waiting:
                    slot.waiting.pop().set_exception(Error(str(error)))
            finally:
                slot.turn = None
                self._drain(())
            if slot.loaded is not None:
                self._admit(slot)

    async def _load(self, slot: Slot) -> None:
        if self._machine is None or not self._loaded():
            self._machine = await asyncio.to_thread(self._survey)
        plan = await asyncio.to_thread(slot.model.plan, self._machine)
        while slot.waiting and not await self._make_room(plan.memory, room_in(self._machine)):
            pass
        if slot.waiting:
            began = time.monotonic()
            slot.loaded = await asyncio.to_thread(plan.load, self._stop_if_closed)
            slot.memory, slot.last_used = plan.memory, time.monotonic()
            slot.loads += 1
            logger.info("%s: loaded in %.1f s", slot.model.id, slot.last_used - began)

    async def _make_room(self, wanted: Memory, room: Memory) -> bool:
        """Returns whether there is room. If not, it has unloaded some models, or waited a while."""
        loaded = self._loaded()
        # Other programs may have taken memory since the survey.
        room[RAM] = min(room[RAM], free_ram_now() + sum(each.memory[RAM] for each in loaded))

        def is_enough(leaving: Collection[Slot]) -> bool:
            staying = [each for each in loaded if each not in leaving]
            taken = sum((each.memory for each in staying), Counter[str]())
            fits = all(size + taken[place] <= room[place] for place, size in (+wanted).items())
            return not staying or (fits and len(staying) < self._most_loaded)

        if is_enough(()):
            self._drain(())
            return True
        idle = sorted((each for each in loaded if not each.users), key=lambda each: each.last_used)
        if leaving := _fewest_of(idle, is_enough):
            await self._unload(leaving)
            return False
        largest_first = sorted(loaded, key=lambda each: -each.memory.total())
        self._drain([s for s in loaded if is_enough([s])] or _fewest_of(largest_first, is_enough))
        self._one_went_idle.clear()
        await self._one_went_idle.wait()
        return False

    def _drain(self, slots: Collection[Slot]) -> None:
        """From now on, only these loaded models keep new requests waiting."""
        self._draining = slots
        for slot in self._loaded():
            if slot.waiting and slot not in slots:
                self._admit(slot)

    async def _unload(self, slots: Iterable[Slot]) -> None:
        def close() -> None:
            while leaving:
                leaving.pop().close()
            give_back_memory()

        leaving = []
        for slot in slots:
            assert slot.loaded is not None
            leaving.append(slot.loaded)
            slot.loaded = None
            logger.info("%s: unloaded", slot.model.id)
        await asyncio.to_thread(close)

    def _let_expire(self, slot: Slot) -> None:
        """Starts the model's keep-alive anew if it is idle, and otherwise ends that."""

        async def expire(since: float) -> None:
            async with self._turns:
                if slot.loaded and not (slot.users or slot.waiting) and slot.last_used == since:
                    await self._unload([slot])

        def begin() -> None:
            self._expiring.add(task := asyncio.create_task(expire(slot.last_used)))
            task.add_done_callback(self._expiring.discard)

        if slot.expiry is not None:
            slot.expiry.cancel()
        if self._keep_alive is not None and not slot.users:
            slot.expiry = asyncio.get_running_loop().call_later(self._keep_alive, begin)

    def _stop_if_closed(self, _: Progress) -> None:
        if self._is_closed:
            raise Error("The server is stopping. Ask again once it is back.")


def _fewest_of(slots: list[Slot], is_enough: Callable[[Collection[Slot]], bool]) -> list[Slot]:
    """The earlier ones go first, and none goes that need not. It is empty if all are too few."""
    if not is_enough(slots):
        return []
    for slot in reversed(slots.copy()):
        if is_enough(others := [each for each in slots if each is not slot]):
            slots = others
    return slots
