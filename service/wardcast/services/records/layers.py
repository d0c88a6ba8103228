"""A dictionary that can be forked in a time that does not grow with its size."""

from collections.abc import Collection
from typing import Generic, Self, TypeVar

K = TypeVar("K")
V = TypeVar("V")
MOST_OWN = 256


class Layers(Generic[K, V]):
    """Forks share a base, which is never changed. Replace a value, and never change it in place."""

    __slots__ = ("_base", "_own")

    def __init__(self) -> None:
        self._base: dict[K, V] = {}
        self._own: dict[K, V] = {}

    def get(self, key: K) -> V | None:
        return self._own.get(key) or self._base.get(key)

    def __setitem__(self, key: K, value: V) -> None:
        self._own[key] = value

    def setdefault(self, key: K, value: V) -> V:
        return self._own.get(key, self._base[key]) if key in self._base else self._own.setdefault(key, value)

    def values(self) -> Collection[V]:
        """In the order in which their keys were first set."""
        return (self._base | self._own if self._base else self._own).values()

    def settle(self) -> None:
        """Makes later forks cheap. Call it before other threads can see this."""
        if len(self._own) > MOST_OWN:
            self._base, self._own = self._base | self._own, {}

    def fork(self) -> Self:
        other = type(self)()
        other._base, other._own = self._base, dict(self._own)
        return other
