"""The threads that identify callers and do the REST routes' work. FastAPI's and asyncio's are slower to reach."""

import asyncio
import threading
from collections.abc import Callable
from contextlib import suppress
from contextvars import copy_context
from functools import partial
from queue import SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")
MOST_THREADS = 40


class Threads:
    """A thread is started only when the others are busy. Past `most`, work waits its turn."""

    def __init__(self, most: int) -> None:
        self._most, self._started, self._unfinished = most, 0, 0
        self._counting = threading.Lock()
        self._waiting: SimpleQueue[tuple[Callable[[], Any], asyncio.Future[Any]]] = SimpleQueue()

    def run(self, work: Callable[[], T]) -> asyncio.Future[T]:
        """The work sees the caller's context variables."""
        done = asyncio.get_running_loop().create_future()
        with self._counting:
            if self._started <= self._unfinished and self._started < self._most:
                threading.Thread(target=self._serve, name="request", daemon=True).start()
                self._started += 1
            self._unfinished += 1
        self._waiting.put((partial(copy_context().run, work), done))
        return done

    def _serve(self) -> None:
        while True:
            self._do(*self._waiting.get())

    def _do(self, work: Callable[[], Any], done: asyncio.Future[Any]) -> None:
        try:
            settle = partial(done.set_result, None if done.cancelled() else work())
        except StopIteration as error:  # a future refuses this one, and its caller would wait for ever
            settle = partial(done.set_exception, RuntimeError().with_traceback(error.__traceback__))
        except BaseException as error:
            settle = partial(done.set_exception, error)
        with self._counting:
            self._unfinished -= 1
        with suppress(RuntimeError):  # the loop has closed
            done.get_loop().call_soon_threadsafe(lambda: done.cancelled() or settle())


in_thread = Threads(MOST_THREADS).run
