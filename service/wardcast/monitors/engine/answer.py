"""The base of everything that the service answers with."""

from pydantic import BaseModel, ConfigDict


class Answer(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)
