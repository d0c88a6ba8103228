"""Bodies for the interactive docs. Sent in this order, they make one patient, as of `AS_OF`."""

import json
import re
from datetime import UTC, datetime
from typing import Any

PATIENT: dict[str, Any] = {
    "birth_date": "1951-03-02",
    "sex": "female",
    "weight_kg": 71,
    "height_cm": 164,
    "ward": "3B",
    "indication": "heart_failure",
}
LABS: list[dict[str, Any]] = [
    {"id": "L1", "analyte": "potassium", "value": 4.8, "unit": "mmol/L", "collected_at": "2026-03-02T06:10:00+01:00"},
    {"id": "L2", "analyte": "creatinine", "value": 140, "unit": "umol/L", "collected_at": "2026-03-02T06:10:00+01:00"},
]
_DOSE = {"drug": "spironolactone", "dose": 25, "unit": "mg"}
ORDER = {"id": "O1", **_DOSE, "start": "2026-03-02T08:00:00+01:00", "every_hours": 24}
ADMINISTRATION = {"id": "A1", **_DOSE, "given_at": "2026-03-02T08:12:00+01:00", "order_id": "O1"}
ENCOUNTER = {"id": "E1", "type": "admit", "at": "2026-03-01T17:30:00+01:00", "ward": "3B"}
PROCEDURE = {"id": "D1", "code": "dialysis", "start": "2026-02-20T09:00:00+01:00", "end": "2026-02-20T13:00:00+01:00"}
AS_OF = "2026-03-02T11:00:00+01:00"
CASE = {"patient": PATIENT, "labs": LABS, "orders": [ORDER], "administrations": [ADMINISTRATION], "as_of": AS_OF}
WHAT_IF = {
    "as_of": AS_OF,
    "horizon_hours": 72,
    "regimens": [
        {"name": "Half the dose", "changes": [{"action": "halve", "drug": "spironolactone"}]},
        {"name": "Add ramipril", "changes": [{"action": "start", "drug": "ramipril", "dose": 5, "unit": "mg"}]},
    ],
}

_WRITTEN_TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\+01:00|\d{14}\+0100")


def dated(spec: dict[str, Any], now: datetime) -> dict[str, Any]:
    """The spec with its examples moved to the present, so that they make a patient who is being watched now."""
    shift = now.replace(minute=0, second=0, microsecond=0) - datetime.fromisoformat(AS_OF)

    def moved(written: re.Match[str]) -> str:
        if "T" in written[0]:
            return (datetime.fromisoformat(written[0]) + shift).astimezone(UTC).isoformat()
        return f"{datetime.strptime(written[0], '%Y%m%d%H%M%S%z').astimezone(UTC) + shift:%Y%m%d%H%M%S%z}"

    copy: dict[str, Any] = json.loads(_WRITTEN_TIME.sub(moved, json.dumps(spec)))
    for operation in (operation for path in copy["paths"].values() for operation in path.values()):
        for parameter in operation.get("parameters", ()):
            if parameter["name"] == "as_of":
                parameter["schema"].pop("examples", None)
    return copy
