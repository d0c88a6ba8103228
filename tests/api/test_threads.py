import asyncio
import threading
from contextvars import ContextVar

import pytest

from wardcast.api.threads import Threads


def run(main):
    return asyncio.run(asyncio.wait_for(main(), 10))


def test_work_sees_its_callers_context_and_an_idle_thread_is_used_again():
    threads, name = Threads(4), ContextVar("name")

    async def main():
        name.set("ward")
        return {await threads.run(lambda: (name.get(), threading.get_ident())) for _ in range(20)}

    [(seen, thread)] = run(main)
    assert (seen, thread == threading.get_ident()) == ("ward", False)


def test_so_many_work_at_once_and_the_rest_wait():
    threads, together = Threads(3), threading.Barrier(3)

    def work():
        together.wait(10)
        return threading.get_ident()

    async def main():
        return await asyncio.gather(*(threads.run(work) for _ in range(9)))

    assert len(set(run(main))) == 3


@pytest.mark.parametrize(("raised", "seen"), [(KeyError, KeyError), (StopIteration, RuntimeError)])
def test_an_error_reaches_the_caller_and_the_thread_lives_on(raised, seen):
    threads = Threads(1)

    def fail():
        raise raised

    async def main():
        with pytest.raises(seen):
            await threads.run(fail)
        return await threads.run(lambda: "alive")

    assert run(main) == "alive"


def test_work_that_is_given_up_is_not_started_and_a_closed_loop_costs_no_thread():
    threads, may_end, done = Threads(1), threading.Event(), []

    async def give_up():
        threads.run(lambda: may_end.wait(10))
        threads.run(lambda: done.append("given up")).cancel()

    async def go_on():
        await threads.run(lambda: done.append("next"))

    run(give_up)
    may_end.set()
    run(go_on)
    assert done == ["next"]
