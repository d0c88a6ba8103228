"""The base of everything that the service answers with."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field


class Answer(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


def empty(kind: type[list[Any] | dict[Any, Any]], description: str | None = None) -> Any:
    """A field that is empty by default. Given `[]` itself, pydantic would make a deep copy of it for each answer."""
    return Field(default_factory=kind, description=description, json_schema_extra={"default": kind()})
