"""CDS Hooks 2.0 requests and responses. Unused fields are ignored."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

from wardcast.monitors.engine.flags import Severity
from wardcast.record.events import Text

Hook = Literal["patient-view", "order-select", "order-sign"]
Resource = dict[str, Any]


class Camel(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, populate_by_name=True, frozen=True)


def _bare(patient_id: str) -> str:
    return patient_id.removeprefix("Patient/") or patient_id


class CallContext(Camel):
    patient_id: Annotated[Text, AfterValidator(_bare)]
    user_id: str | None = None
    draft_orders: Resource | None = Field(None, description="A Bundle. Required for the two order hooks.")
    selections: list[str] | None = Field(None, max_length=1000)


class Authorization(BaseModel):
    access_token: str = Field(pattern=r"^[!-~]+$", max_length=16_384)


class Call(Camel):
    hook: Hook
    hook_instance: Text
    context: CallContext
    fhir_server: str | None = None
    fhir_authorization: Authorization | None = None
    prefetch: dict[str, Resource | None] | None = None


class Service(Camel):
    hook: Hook
    id: str
    title: str
    description: str
    prefetch: dict[str, str]
    usage_requirements: str


class Services(Camel):
    services: list[Service]


class Coding(Camel):
    system: str | None = None
    code: str | None = None
    display: str | None = None


class Source(Camel):
    label: str
    topic: Coding


class Action(Camel):
    type: Literal["create", "delete"]
    description: str
    resource: Resource | None = None
    resource_id: str | None = None


class Suggestion(Camel):
    label: str
    uuid: str
    actions: list[Action]


class Link(Camel):
    label: str
    url: str
    type: Literal["absolute", "smart"] = "absolute"


class Card(Camel):
    uuid: str
    summary: str = Field(max_length=139)
    detail: str
    indicator: Severity
    source: Source
    suggestions: list[Suggestion] | None = None
    selection_behavior: Literal["any"] | None = None
    override_reasons: list[Coding] | None = None
    links: list[Link] | None = None
    extension: dict[str, str] = Field(description="`wardcast.flag` is the code of the flag that the card leads with.")


class Cards(Camel):
    cards: list[Card]


class OverrideReason(Camel):
    reason: Coding | None = None
    user_comment: str | None = None


class AcceptedSuggestion(Camel):
    id: Text | None = None


class Feedback(Camel):
    card: Text
    outcome: Literal["accepted", "overridden"]
    accepted_suggestions: Annotated[list[AcceptedSuggestion], Field(max_length=100)] | None = None
    outcome_timestamp: str | None = None
    override_reason: OverrideReason | None = None
    override_reasons: OverrideReason | Annotated[list[OverrideReason], Field(max_length=20)] = Field(
        [], description="Epic's name for `overrideReason`."
    )

    @property
    def reasons(self) -> list[OverrideReason]:
        more = self.override_reasons if isinstance(self.override_reasons, list) else [self.override_reasons]
        return [self.override_reason, *more] if self.override_reason else more


class FeedbackBatch(Camel):
    feedback: list[Feedback] = Field(max_length=1000)


class FeedbackResult(Camel):
    card: str
    result: str


class FeedbackResults(Camel):
    results: list[FeedbackResult]
