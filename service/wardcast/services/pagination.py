"""Lists that come a page at a time."""

from typing import Generic, TypeVar

from pydantic import Field

from wardcast.monitors.engine.answer import Answer

Item = TypeVar("Item")


class Page(Answer, Generic[Item]):
    items: list[Item]
    next: str | None = Field(None, description="Send it as `cursor` for the next page. Null when there is none.")
