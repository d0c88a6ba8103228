"""The parts of FHIR R4 resources that wardcast reads. Other elements are ignored, except modifier extensions."""

import re
from datetime import time
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator
from pydantic.alias_generators import to_camel

from wardcast.ingest.vocabulary import Coding
from wardcast.record.events import Comparator

LONGEST_LIST = 1000


def _is_no_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("Write a number")
    return value


Decimal = Annotated[float, BeforeValidator(_is_no_boolean), Field(ge=-1e12, le=1e12)]
Positive = Annotated[Decimal, Field(gt=0, le=1e5)]
TimeUnit = Literal["s", "min", "h", "d", "wk", "mo", "a"]
Words = Annotated[str, BeforeValidator(lambda value: value.strip() if isinstance(value, str) else value)]


class Element(BaseModel):
    model_config = ConfigDict(
        alias_generator=to_camel, allow_inf_nan=False, coerce_numbers_to_str=True, frozen=True, defer_build=True
    )

    def __hash__(self) -> int:
        """pydantic shares a default that it can hash. Copying the empty elements would take most of the reading."""
        return hash(type(self))

    @model_validator(mode="before")
    @classmethod
    def _has_no_modifier(cls, content: Any) -> Any:
        if not isinstance(content, dict):
            return content
        if content.get("modifierExtension"):
            raise ValueError("A modifierExtension changes the meaning in a way that wardcast cannot know")
        if any(isinstance(value, list) and len(value) > LONGEST_LIST for value in content.values()):
            raise ValueError(f"A list within a resource may have {LONGEST_LIST} items")
        return {name: value for name, value in content.items() if value is not None}


class Coded(Element):
    system: Words = ""
    code: Words = ""
    display: Words = ""


class Concept(Element):
    coding: list[Coded] = Field([], max_length=50)
    text: Words = ""

    @property
    def codings(self) -> list[Coding]:
        """With the text as a coding of its own."""
        coded = [Coding(coded.system, coded.code, coded.display) for coded in self.coding]
        if len(coded) == 1 and not coded[0].display:
            return [coded[0]._replace(display=self.text)]
        return [*coded, Coding(display=self.text)] if self.text else coded

    @property
    def words(self) -> list[str]:
        return [word for coding in self.codings for word in (coding.code, coding.display) if word]


class Identifier(Element):
    system: Words = ""
    value: Words = ""
    use: Words = ""


class Reference(Element):
    reference: Words = ""
    identifier: Identifier | None = None
    display: Words = ""

    @property
    def target(self) -> str:
        """`Type/id` without its server and version, or else as it was sent."""
        match = re.search(r"(?:^|/)([A-Z][A-Za-z]+/[^/?]+)(?:/_history/[^/]+)?$", self.reference)
        return match[1] if match and "?" not in self.reference else self.reference


class Quantity(Element):
    value: Decimal | None = None
    comparator: Comparator | None = None
    unit: Words = ""
    code: Words = ""


class Range(Element):
    low: Quantity | None = None
    high: Quantity | None = None


class Ratio(Element):
    numerator: Quantity = Quantity()
    denominator: Quantity = Quantity()


class Period(Element):
    start: Words = ""
    end: Words = ""


class Repeat(Element):
    bounds_period: Period = Period()
    bounds_duration: Quantity | None = None
    bounds_range: Range = Range()
    count: int | None = Field(None, ge=1, le=5000)
    count_max: int | None = Field(None, ge=1, le=5000)
    frequency: int | None = Field(None, ge=1, le=1000)
    frequency_max: int | None = Field(None, ge=1, le=1000)
    period: Positive | None = None
    period_max: Positive | None = None
    period_unit: TimeUnit | None = None
    duration: Annotated[Decimal, Field(ge=0)] | None = None
    duration_unit: TimeUnit | None = None
    day_of_week: list[Literal["mon", "tue", "wed", "thu", "fri", "sat", "sun"]] = []
    time_of_day: list[Annotated[time, BeforeValidator(str)]] = Field([], max_length=24)
    when: list[Words] = Field([], max_length=24)


class Timing(Element):
    event: list[Words] = Field([], max_length=24)
    repeat: Repeat = Repeat()
    code: Concept | None = None


class DoseAndRate(Element):
    type: Concept = Concept()
    dose_quantity: Quantity | None = None
    dose_range: Range = Range()
    rate_quantity: Quantity | None = None
    rate_range: Range = Range()
    rate_ratio: Ratio | None = None


class Dosage(DoseAndRate):
    """Before R4, the dose stood in the dosage itself."""

    sequence: int | None = None
    text: Words = ""
    patient_instruction: Words = ""
    additional_instruction: list[Concept] = []
    timing: Timing = Timing()
    as_needed_boolean: bool = False
    as_needed_codeable_concept: Concept | None = None
    route: Concept = Concept()
    dose_and_rate: list[DoseAndRate] = []


class Note(Element):
    text: Words = ""


class Meta(Element):
    last_updated: Words = ""


class Resource(Element):
    id: Words = ""
    meta: Meta = Meta()
    identifier: list[Identifier] = Field([], max_length=100)
    contained: list[dict[str, Any]] = Field([], max_length=100)


class PatientLink(Element):
    other: Reference = Reference()
    type: Words = ""


class Patient(Resource):
    gender: Literal["female", "male", "other", "unknown"] | None = None
    birth_date: Words = ""
    deceased_boolean: bool | None = None
    deceased_date_time: Words = ""
    link: list[PatientLink] = Field([], max_length=50)


class Ingredient(Element):
    item_codeable_concept: Concept | None = None
    item_reference: Reference | None = None
    is_active: bool = True
    strength: Ratio | None = None


class Medication(Resource):
    code: Concept = Concept()
    form: Concept = Concept()
    ingredient: list[Ingredient] = Field([], max_length=20)


class About(Resource):
    subject: Reference = Reference()


class Collection(Element):
    collected_date_time: Words = ""
    collected_period: Period = Period()


class Specimen(About):
    type: Concept = Concept()
    condition: list[Concept] = []
    collection: Collection = Collection()
    note: list[Note] = []


class Place(Element):
    location: Reference = Reference()
    status: Words = ""
    period: Period = Period()
    physical_type: Concept = Concept()


class Condition(About):
    code: Concept = Concept()
    clinical_status: Concept | Words = ""
    verification_status: Concept | Words = ""
    abatement_date_time: Words = ""


class Procedure(About):
    status: Words = ""
    code: Concept = Concept()
    performed_date_time: Words = ""
    performed_period: Period = Period()


class Reasoned(About):
    """What says why a drug is given, or why the patient came."""

    status: Words = ""
    reason_code: list[Concept] = Field([], max_length=50)
    reason_reference: list[Reference] = Field([], max_length=50)


class Hospitalization(Element):
    discharge_disposition: Concept = Concept()


class Encounter(About):
    status: Literal[
        "planned",
        "arrived",
        "triaged",
        "in-progress",
        "onleave",
        "finished",
        "cancelled",
        "entered-in-error",
        "unknown",
    ]
    kind: Coded = Field(Coded(), alias="class")
    period: Period = Period()
    location: list[Place] = Field([], max_length=200)
    part_of: Reference | None = None
    hospitalization: Hospitalization = Hospitalization()


class Measured(Element):
    code: Concept
    value_quantity: Quantity | None = None
    value_integer: Decimal | None = None
    value_string: Words = ""
    value_codeable_concept: Concept = Concept()
    value_range: Range | None = None
    data_absent_reason: Concept = Concept()
    interpretation: list[Concept] | Concept = []
    reference_range: list[Range] = []


class Observation(Measured, About):
    status: Literal[
        "registered", "preliminary", "final", "amended", "corrected", "cancelled", "entered-in-error", "unknown"
    ]
    category: list[Concept] = []
    effective_date_time: Words = ""
    effective_instant: Words = ""
    effective_period: Period = Period()
    effective_timing: Timing = Timing()
    issued: Words = ""
    specimen: Reference = Reference()
    note: list[Note] = []
    comment: Words = ""
    has_member: list[Reference] = []
    component: list[Measured] = Field([], max_length=100)


class Medicated(About):
    medication_codeable_concept: Concept | None = None
    medication_reference: Reference | None = None


class DispenseRequest(Element):
    validity_period: Period = Period()
    number_of_repeats_allowed: int | None = Field(None, ge=0, le=10_000)
    expected_supply_duration: Quantity = Quantity()
    quantity: Quantity = Quantity()


class MedicationRequest(Medicated):
    status: Literal["active", "on-hold", "cancelled", "completed", "entered-in-error", "stopped", "draft", "unknown"]
    intent: Literal[
        "proposal", "plan", "order", "original-order", "reflex-order", "filler-order", "instance-order", "option"
    ] = "order"
    do_not_perform: bool = False
    reported_boolean: bool = False
    reported_reference: Reference | None = None
    category: list[Concept] | Concept = []
    authored_on: Words = ""
    dosage_instruction: list[Dosage] = Field([], max_length=24)
    dispense_request: DispenseRequest = DispenseRequest()
    prior_prescription: Reference = Reference()
    based_on: list[Reference] = []


class MedicationStatement(Medicated):
    status: Literal["active", "completed", "entered-in-error", "intended", "stopped", "on-hold", "unknown", "not-taken"]
    taken: Words = ""
    effective_date_time: Words = ""
    effective_period: Period = Period()
    date_asserted: Words = ""
    dosage: list[Dosage] = Field([], max_length=24)


class Given(Element):
    route: Concept = Concept()
    method: Concept = Concept()
    dose: Quantity | None = None
    rate_quantity: Quantity | None = None
    rate_ratio: Ratio | None = None
    text: Words = ""


class MedicationAdministration(Medicated):
    status: Literal["in-progress", "not-done", "on-hold", "completed", "entered-in-error", "stopped", "unknown"]
    status_reason: list[Concept] = []
    not_given: bool = False
    effective_date_time: Words = ""
    effective_period: Period = Period()
    request: Reference = Reference()
    dosage: Given = Given()
