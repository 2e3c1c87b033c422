"""Which model is loaded when. Stand-ins take the models' place, so that nothing depends on time."""

import asyncio
from collections import Counter
from contextlib import ExitStack

import pytest

from ssd_local import Error, ModelError
from ssd_local._cores import Cores
from ssd_local._devices.machine import Device, Machine
from ssd_local._devices.placement import RAM
from ssd_local._server import pool as pool_module
from ssd_local._server.listing import Plan
from ssd_local._server.pool import Pool

GB = 2**30


class StandIn:
    def __init__(self, id, events, memory):
        self.id, self._events, self._memory = id, events, Counter(memory)
        self.fails_in = None

    def plan(self, machine):
        if self.fails_in == "plan":
            raise ModelError("Its header is damaged.")
        return Plan(self._memory, self._load)

    def _load(self, on_progress):
        if self.fails_in == "load":
            raise MemoryError("Its weights are damaged.")
        self._events.append(f"+{self.id}")
        return self

    def close(self):
        self._events.append(f"-{self.id}")


class Bench:
    """The machine has 10 GB of RAM, and a GPU of 5."""

    def __init__(self, sizes, **options):
        self.events = []
        memory = {
            id: each if isinstance(each, dict) else {RAM: each * GB} for id, each in sizes.items()
        }
        self.models = {id: StandIn(id, self.events, each) for id, each in memory.items()}
        machine = Machine(Cores(2, 2), 10 * GB, (Device("GPU", "", 5 * GB, 5 * GB),))
        self.pool = Pool([*self.models.values()], lambda: machine, **options)

    def ask(self, id):
        """Returns a request, whose `lease` is held until it is closed."""
        request = ExitStack()
        request.lease = request.enter_context(self.pool.lease(self.pool.slots[id]))
        return request

    async def hold(self, id):
        await asyncio.wait_for((request := self.ask(id)).lease, 20)
        return request

    async def use(self, ids):
        for id in ids:
            (await self.hold(id)).close()

    async def until(self, holds):
        async with asyncio.timeout(20):
            while not holds():
                await asyncio.sleep(0.001)

    async def until_blocked(self):
        await self.until(lambda: self.pool._draining)


@pytest.fixture(autouse=True)
def free_ram(monkeypatch):
    monkeypatch.setattr(pool_module, "give_back_memory", lambda: None)
    monkeypatch.setattr(pool_module, "free_ram_now", lambda: free[0])
    return (free := [100 * GB])


@pytest.mark.parametrize(
    ("sizes", "used", "events"),
    [
        ({"a": 4, "b": 4, "c": 4}, "abac", "+a +b -b +c"),
        ({"a": 4, "b": 4, "c": 9}, "abc", "+a +b -b -a +c"),
        ({"a": 1, "b": 6, "c": 6}, "abc", "+a +b -b +c"),
        ({"a": 1, "b": 30}, "aba", "+a -a +b -b +a"),
        ({"a": 4, "b": {"GPU": 3 * GB}, "c": {"GPU": 3 * GB}}, "abc", "+a +b -b +c"),
    ],
)
def test_the_least_recently_used_goes_and_none_goes_that_need_not(sizes, used, events):
    asyncio.run((bench := Bench(sizes)).use(used))
    assert bench.events == events.split()


def test_memory_that_other_programs_have_taken_counts(free_ram):
    async def main():
        await bench.use("a")
        free_ram[0] = 2 * GB
        await bench.use("b")

    bench = Bench({"a": 3, "b": 3})
    asyncio.run(main())
    assert bench.events == ["+a", "-a", "+b"]


def test_a_busy_model_stays_and_cannot_starve_another():
    async def main():
        bench = Bench({"small": 1, "a": 6, "b": 6})
        small, first = await bench.hold("small"), await bench.hold("a")
        other = bench.ask("b")
        await bench.until_blocked()
        second, another = bench.ask("a"), bench.ask("b")
        assert not second.lease.done()
        with bench.ask("small") as unhindered:
            assert unhindered.lease.done()
        assert bench.events == ["+small", "+a"]

        first.close()
        await asyncio.gather(other.lease, another.lease)
        assert not second.lease.done()
        other.close(), another.close()
        await second.lease
        assert bench.events[2:] == ["-a", "+b", "-b", "+a"]
        second.close(), small.close()

    asyncio.run(main())


def test_whichever_goes_idle_first_makes_room():
    async def main():
        bench = Bench(dict.fromkeys("abc", 1), most_loaded=2)
        endless, short = await bench.hold("a"), await bench.hold("b")
        third = bench.ask("c")
        await bench.until_blocked()
        held_up = bench.ask("a")
        short.close()
        await asyncio.gather(third.lease, held_up.lease)
        assert bench.events == ["+a", "+b", "-b", "+c"]
        endless.close(), third.close(), held_up.close()

    asyncio.run(main())


def test_a_request_that_leaves_while_it_waits_unloads_nothing():
    async def main():
        bench = Bench({"a": 6, "b": 6})
        with await bench.hold("a"):
            with bench.ask("b"):
                await bench.until_blocked()
                held_up = bench.ask("a")
            with held_up:
                await asyncio.wait_for(held_up.lease, 20)
        await bench.until(lambda: not bench.pool._turns.locked())
        assert bench.events == ["+a"]

    asyncio.run(main())


@pytest.mark.parametrize("step", ["plan", "load"])
def test_a_failure_reaches_only_its_own_requests_and_the_next_tries_again(step):
    async def main():
        bench = Bench({"a": 6, "b": 6 if step == "plan" else 1})
        bench.models["b"].fails_in = step
        await bench.use("a")
        with bench.ask("b") as request, pytest.raises(Error, match="damaged"):
            await request.lease
        await bench.use("a")
        assert bench.events == ["+a"]
        bench.models["b"].fails_in = None
        await bench.use("b")

    asyncio.run(main())


def test_keep_alive_begins_when_the_last_request_ends():
    async def main():
        bench = Bench({"a": 1, "b": 1}, keep_alive=0)
        with await bench.hold("a"):
            await bench.use("ab")
            await bench.until(lambda: "-b" in bench.events)
            assert "-a" not in bench.events
        await bench.until(lambda: "-a" in bench.events)

    asyncio.run(main())
