"""Working on many patients a step at a time, which keeps each step's code in the processor's caches.

A piece of work is a generator that yields between its steps. For one patient it is simply run to its end.
"""

from collections.abc import Generator, Iterable
from itertools import starmap, zip_longest
from types import GeneratorType
from typing import Any, TypeVar, cast

T = TypeVar("T")
Steps = Generator[None, None, T]


def stepwise(work: T | Steps[T]) -> Steps[T]:
    """For what a function returns, whether or not it works in steps."""
    return work if isinstance(work, GeneratorType) else _with_no_steps(cast(T, work))


def _with_no_steps(result: T) -> Steps[T]:
    yield from ()
    return result


def finished(work: Steps[T]) -> T:
    try:
        while True:
            next(work)
    except StopIteration as end:
        return cast(T, end.value)


def in_lockstep(works: Iterable[Steps[T]]) -> list[T]:
    """What each returns. Every one takes its first step before any takes its second."""
    works = list(works)
    results: list[Any] = [None] * len(works)

    def keeping(place: int, work: Steps[T]) -> Steps[None]:
        results[place] = yield from work

    for _ in zip_longest(*starmap(keeping, enumerate(works))):
        pass
    return results
