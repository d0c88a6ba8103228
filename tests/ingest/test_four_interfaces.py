"""One patient, sent four ways."""

import pytest

from tests.builders import encounter, given, lab, order
from tests.ingest import senders
from tests.ingest.senders import iso
from tests.sites import body
from wardcast.ingest.tables.events_file import EventsFile
from wardcast.services.context import SERVICE
from wardcast.services.records.importing import Import

POTASSIUM = ((198, 4.6), (222, 5.0), (238, 5.3))
CREATININE = "2160-0"


def by_rest(hospital):
    hospital.api.put("/v1/patients/rest", json={"birth_date": "1951-03-02", "sex": "female"})
    events = {
        "encounters": [encounter(190)],
        "labs": [*(lab(*result) for result in POTASSIUM), lab(222, 1.9, "creatinine")],
        "orders": [order(200, 50)],
        "administrations": [given(200.5, 50), given(224, 50, status="not_given"), given(230, 40, "KCl", unit="mEq")],
    }
    for path, sent in events.items():
        assert hospital.api.post(f"/v1/patients/rest/{path}", json=list(map(body, sent))).is_success


def by_csv(hospital, file):
    rows = [
        ",demographic,birth_date,1951-03-02,,,",
        ",demographic,sex,F,,,",
        f"{iso(190)},admit,,,,,",
        *(f"{iso(hours)},lab,K,{value},mEq/L,," for hours, value in POTASSIUM),
        f"{iso(222)},lab,creatinine,1.9,mg/dL,,",
        f"{iso(200)},order,spironolactone,50,mg,24,",
        f"{iso(200.5)},administration,spironolactone,50,mg,,",
        f"{iso(224)},administration,spironolactone,50,mg,,not_given",
        f"{iso(230)},administration,potassium_chloride,40,mEq,,",
    ]
    file.write_text(
        "patient_id,time,kind,code,value,unit,every_hours,status\n" + "".join(f"csv,{row}\n" for row in rows)
    )
    batch = Import(hospital.site.app, SERVICE, "csv")
    for entry in EventsFile(file, None, hospital.site.app.clock()):
        batch.add(entry.patient_id, entry.event)
    batch.store(["csv"])


def by_fhir(hospital):
    tablets = {"drug": "Spironolactone 25 MG Oral Tablet", "patient": "fhir"}
    resources = [
        {"resourceType": "Patient", "id": "fhir", "gender": "female", "birthDate": "1951-03-02"},
        senders.stay(190, patient="fhir"),
        *(senders.observation(hours, value, f"k{hours}", patient="fhir") for hours, value in POTASSIUM),
        senders.observation(222, 1.9, "c", CREATININE, "mg/dL", patient="fhir"),
        senders.request(senders.dosage(2, "tablet", 200), **tablets),
        senders.administration(200.5, 2, unit="tablet", **tablets),
        senders.administration(224, id="a2", status="not-done", **tablets),
        senders.administration(230, 40, "a3", "Potassium chloride", "mmol", patient="fhir"),
    ]
    hospital.send(senders.bundle(*resources))


def by_hl7(hospital):
    hospital.send(
        senders.adt("A01", 190, patient="hl7||||19510302|F"),
        *(senders.oru(hours, senders.obx(value), order=hours, patient="hl7") for hours, value in POTASSIUM),
        senders.oru(222, senders.obx(1.9, code=f"{CREATININE}^^LN", unit="mg/dL"), patient="hl7"),
        senders.rde(199, dose=50, start=200, patient="hl7"),
        senders.ras(200.5, 50, patient="hl7"),
        senders.ras(224, 50, f20="NA", patient="hl7"),
        senders.ras(230, 40, drug="A12BA01^^ATC", unit="mEq", patient="hl7"),
    )


@pytest.mark.parametrize("model", ["adaptive", "published"])
def test_rest_csv_fhir_and_hl7_give_the_same_forecast(hospital, tmp_path, model):
    by_rest(hospital)
    by_csv(hospital, tmp_path / "events.csv")
    by_fhir(hospital)
    by_hl7(hospital)
    parts = ("trajectory", "risk", "flags", "assumed_doses", "breakdowns")
    forecasts = [hospital.site.forecast(name, model=model, as_of=iso(240)) for name in ("rest", "csv", "fhir", "hl7")]
    assert len(forecasts[0]["trajectory"]) == 25
    for forecast in forecasts[1:]:
        assert [forecast[part] for part in parts] == [forecasts[0][part] for part in parts]
        assert forecast["inputs"]["doses"] == forecasts[0]["inputs"]["doses"]
