"""Working on many patients a step at a time, which keeps each step's code in the processor's caches.

A piece of work is a generator that yields between its steps. For one patient it is simply run to its end.
"""

from collections.abc import Generator, Iterable
from types import GeneratorType
from typing import TypeVar, cast

T = TypeVar("T")
Steps = Generator[None, None, T]


def stepwise(work: T | Steps[T]) -> Steps[T]:
    """For what a function returns, whether or not it works in steps."""
    if isinstance(work, GeneratorType):
        return cast(T, (yield from work))
    return cast(T, work)


def finished(work: Steps[T]) -> T:
    try:
        while True:
            next(work)
    except StopIteration as end:
        return cast(T, end.value)


def in_lockstep(works: Iterable[Steps[T]]) -> list[T]:
    """What each returns. Every one takes its first step before any takes its second."""
    running = dict(enumerate(works))
    results = cast(list[T], [None] * len(running))
    while running:
        for place, work in list(running.items()):
            try:
                next(work)
            except StopIteration as end:
                results[place] = end.value
                del running[place]
    return results
