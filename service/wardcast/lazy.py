"""An attribute that is worked out when it is first read."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class lazy(Generic[T]):
    """As `functools.cached_property`, whose lock in Python 3.11 makes each patient's thread wait for the others'.

    Two threads may both work the value out, so it must be the same each time.
    """

    def __init__(self, work: Callable[[Any], T]) -> None:
        self._work, self._name, self.__doc__ = work, work.__name__, work.__doc__

    def __get__(self, instance: object, _owner: type | None = None) -> T:
        if instance is None:
            return self  # type: ignore[return-value]
        object.__setattr__(instance, self._name, value := self._work(instance))
        return value
