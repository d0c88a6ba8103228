"""Who a patient is, which order a number means, and what messages say of a patient."""

import json

import pytest

from tests.builders import at, patient
from tests.ingest.senders import (
    HER,
    HIM,
    LOINC,
    adt,
    bundle,
    concept,
    dtm,
    hl7,
    iso,
    observation,
    obx,
    oru,
    rde,
    request,
    resource,
    segment,
    stay,
)
from wardcast.ingest.hemolysis import says_hemolysed
from wardcast.record.catalog import analyte_resembling, find_analyte
from wardcast.record.conditions import states
from wardcast.record.state import ClinicalState

SNOMED = "http://snomed.info/sct"
DAILY = [(8, 25), (32, 25), (56, 25), (80, 25)]


@pytest.mark.parametrize("code_map", ["", 'patient_assigning_authority = "MR"'])
def test_two_authorities_share_a_record_only_if_they_mean_one_person(each_hospital, code_map):
    hospital = each_hospital
    hospital.map(code_map)
    people = [f"NORTH^MR{HER}", f"SOUTH^MR{HIM}", f"LAB^MR{HER}", "EAST^MR", "SOUTH^MR", "NORTH^MR"]
    hospital.send(*(oru(n, obx(4 + n / 10), order=n, patient=f"p1^^^{who}") for n, who in enumerate(people)))
    found = [hospital.results(patient=name) for name in ("p1", "p1^^^SOUTH", "p1^^^EAST")]
    assert found == [[4.0, 4.2, 4.5], [4.1, 4.4], [4.3]]
    hospital.refusal(oru(9, obx(42), patient="p1^^^SOUTH^MR"))
    assert ["record_incomplete" in hospital.flags(name) for name in ("p1", "p1^^^SOUTH")] == [False, True]


def test_a_stored_id_keeps_its_patient_and_takes_no_stranger(hospital):
    hospital.site.send("p1", patient(sex="female", birth_date="1940-01-01"))
    hospital.send(oru(8, obx(6.1), patient=f"p1^^^SOUTH{HIM}"), oru(9, obx(4.1), patient=f"p1^^^NORTH{HER}"))
    assert (hospital.results(), hospital.results(patient="p1^^^SOUTH")) == ([4.1], [6.1])
    hospital.send(hl7("ADT^A40", 10, "MRG|p1^^^SOUTH", patient="p1^^^NORTH"))
    assert hospital.results() == [6.1, 4.1]


def test_every_kind_of_merge_leaves_the_old_id_leading_to_the_patient(hospital):
    for kind in ("A18", "A30", "A34", "A36", "A39", "A40", "A47"):
        merge = hl7(f"ADT^{kind}", 9, f"MRG|{'|||' * (kind == 'A39')}old{kind}", patient=kind)
        hospital.send(oru(8, obx(6.1), patient=f"old{kind}"), merge)
        assert (hospital.site.get(f"/v1/patients/old{kind}")["id"], hospital.results(patient=kind)) == (kind, [6.1])
    links = [
        {"other": {"reference": f"Patient/{name}"}, "type": kind}
        for name, kind in (("old", "replaces"), ("x", "seealso"))
    ]
    hospital.send(observation(8, 6.1, patient="old"), {"resourceType": "Patient", "id": "p1", "link": links})
    assert hospital.site.get("/v1/patients/p1")["merged_ids"] == ["old"]


def test_an_order_is_known_by_either_number_within_its_namespace(hospital):
    def numbered(message, numbers):
        return message.replace("|O1", f"|{numbers}")

    other = rde(7, drug="^furosemide", dose=40)
    hospital.send(numbered(rde(7), "100^CPOE"), numbered(other, "100^PHARM|55^RX"))
    assert hospital.doses(9) == [(8, 40), (8, 25)]
    hospital.send(numbered(rde(9, "OK"), "100^CPOE|77^RX"), numbered(rde(40, "DC", None), "|77^RX"))
    assert [dose for dose in hospital.doses() if dose[1] == 25] == DAILY[:2]
    hospital.send(numbered(rde(60, "DC", None), "|55"))
    assert [hours for hours, amount in hospital.doses() if amount == 40] == [8, 32, 56]


def test_a_death_ends_the_orders_until_it_is_taken_back(hospital):
    died = segment("PID", f1=1, f3="p1", f29=dtm(40), f30="Y")
    alive = segment("PID", f1=1, f3="p1", f30="N")
    hospital.send(rde(7), adt("A08", 41).replace("PID|1||p1", died), oru(42, obx(4.0)).replace("PID|1||p1", alive))
    assert hospital.doses() == DAILY[:2]
    hospital.send(adt("A08", 43).replace("PID|1||p1", alive))
    assert hospital.doses() == DAILY


def test_a_death_is_read_wherever_it_is_said(hospital):
    hospital.send(
        adt("A03", 40, f36="20", f45=dtm(40)), {"resourceType": "Patient", "id": "p2", "deceasedDateTime": iso(40)}
    )
    for hours in (40, 50):
        hospital.send(
            {"resourceType": "Patient", "id": "p3", "deceasedBoolean": True, "meta": {"lastUpdated": iso(hours)}}
        )
    assert {hospital.timeline(name).patient.deceased_at for name in ("p1", "p2", "p3")} == {at(40)}


def test_the_bed_follows_the_patient(hospital):
    beds = []
    for kind, hours, ward in (("A01", 1, "3B^12^A"), ("A08", 2, "3B^12^B"), ("A02", 3, "ICU")):
        hospital.send(adt(kind, hours, ward=ward))
        beds.append(hospital.timeline().patient.bed)
    assert beds == ["12-A", "12-B", None]
    places = [{"location": {"display": "3B"}}, {"location": {"display": "7"}, "physicalType": concept("type", "bd")}]
    hospital.send(stay(1, location=places, patient="p2"))
    assert (hospital.timeline("p2").patient.ward, hospital.timeline("p2").patient.bed) == ("3B", "7")


def test_a_condition_adds_to_those_on_record_until_it_is_resolved(hospital):
    def condition(status):
        fields = {"code": concept(SNOMED, "42343007"), "clinicalStatus": concept("status", status)}
        return resource("Condition", "c1", None, "p1", fields)

    hospital.site.send("p1", patient(conditions=["diabetes"]))
    hospital.send(condition("active"), adt("A08", 2) + "DG1|1||Z99.2^^I10\rDG1|2||J18.9^Pneumonia^I10\r")
    assert set(hospital.timeline().patient.conditions) == {"diabetes", "heart_failure", "dialysis"}
    hospital.send(condition("resolved"), adt("A08", 3) + segment("DG1", f3="Z99.2^^I10", f21="D"))
    assert hospital.timeline().patient.conditions == ("diabetes",)


def test_a_stated_indication_outranks_an_orders_reason(hospital):
    hospital.site.send("p1", patient(indication="ascites"))
    hospital.send(request(reasonCode=[concept("http://hl7.org/fhir/sid/icd-10-cm", "I50.22")]))
    facts = hospital.timeline().patient
    assert (facts.indication, facts.conditions) == ("ascites", ("heart_failure",))


def test_a_dialysis_session_comes_as_a_procedure(hospital):
    def procedure(status="completed", code=concept(SNOMED, "302497006"), id="d1"):  # noqa: B008
        return resource("Procedure", id, None, "p1", {"status": status, "code": code, "performedDateTime": iso(230)})

    hospital.send(procedure(), procedure(code={"text": "Insertion of dialysis catheter"}, id="d2"))
    hospital.send(adt("A08", 231) + f"PR1|1||90935^^C4||{dtm(230)}\r")
    assert (len(hospital.timeline().procedures("dialysis")), ClinicalState.of(hospital.timeline()).on_dialysis) == (
        1,
        True,
    )
    hospital.send(procedure("entered-in-error"))
    assert hospital.timeline().procedures("dialysis") == []


def test_a_reports_results_take_its_subject_and_time_and_go_with_it(hospital):
    def report(id, hours, status="final"):
        inner = {"resourceType": "Observation", "id": "k", "status": "final", "code": concept(LOINC, "2823-3")}
        inner["valueQuantity"] = {"value": 4 + hours / 10, "unit": "mmol/L"}
        return resource(
            "DiagnosticReport",
            id,
            None,
            "p1",
            {"status": status, "effectiveDateTime": iso(hours), "contained": [inner]},
        )

    hospital.send(report("r1", 1), bundle(report("r2", 2)))
    assert hospital.results() == [4.1, 4.2]
    hospital.send(report("r1", 1, "entered-in-error"))
    assert hospital.results() == [4.2]


def test_each_specimen_of_an_oul_message_has_its_own_results(hospital):
    request = segment("OBR", f3="S1", f7=dtm(8))
    urine, serum = (
        [segment("SPM", f4="UR"), request, obx(60, code="K^Potassium^L")],
        [segment("SPM", f4="SER", f24="HEM"), request.replace("S1", "S2"), obx(6.2)],
    )
    hospital.send(hl7("OUL^R22", 8, *urine, *serum))
    assert [(result.value, result.hemolyzed) for result in hospital.timeline().results("potassium")] == [(6.2, True)]


def test_heart_failure_is_known_by_its_codes_and_their_descriptions():
    stated = [
        "i50_9",
        "i5022",
        "i11_0",
        "84114007",
        "428_0",
        "heart_failure_unspecified",
        "acute_on_chronic_systolic_heart_failure",
    ]
    assert [term for term in stated if not states(term, "heart_failure")] == []
    assert [term for term in ("i50_32", "i11_9", "i51", "no_heart_failure") if states(term, "heart_failure")] == []


@pytest.mark.parametrize(
    ("analyte", "codes"),
    [
        ("egfr", "69405-9 77147-7 88293-6 88294-4 70969-1 94677-2 50210-4"),
        ("creatinine", "59826-8 77140-2 21232-4 35203-9"),
        ("potassium", "42569-4"),
        ("sodium", "77139-4"),
        ("bicarbonate", "2028-9 1959-6 1960-4"),
        ("magnesium", "2601-3"),
        ("glucose", "2339-0"),
        ("urea_nitrogen", "6299-2"),
    ],
)
def test_further_loinc_codes_are_known(analyte, codes):
    assert {find_analyte(code).name for code in codes.split()} == {analyte}


def test_a_test_is_noticed_in_other_languages():
    names = ["Potasio sérico", "Potássio", "Калий", "血钾", "Kaliémie", "Potasio en orina"]
    assert list(map(analyte_resembling, names)) == [*["potassium"] * 5, None]


def test_hemolysis_is_read_in_other_languages_and_through_its_denials():
    said = [
        "Probe hämolytisch",
        "Probe h\ufffdmolytisch",
        "Muestra hemolizada",
        "Échantillon hémolysé",
        "Campione emolizzato",
        "Hemolysis falsely elevates K.",
    ]
    denied = ["Not due to hemolysis", "Probe nicht hämolytisch", "Sin hemólisis", "Pas d'hémolyse", "Hemolytic anemia"]
    denied += ["Hemolysis may raise potassium. No hemolysis detected.", "Hämolyse ausgeschlossen"]
    assert [text for text in said + denied if says_hemolysed([text])] == said


def test_a_fhir_discharge_as_expired_is_a_death(hospital):
    for code in ("exp", "home"):
        left = {"dischargeDisposition": concept("discharge-disposition", code)}
        hospital.send(stay(8, 100, patient=code, hospitalization=left))
    assert [hospital.timeline(code).patient.deceased_at for code in ("exp", "home")] == [at(100), None]


def test_patients_with_no_id_and_one_number_from_two_systems_stay_apart(hospital):
    def send(system, value):
        person = {"resourceType": "Patient", "identifier": [{"system": system, "value": "7"}]}
        result = observation(value, value, f"k{value}", subject={"reference": "urn:uuid:1"})
        sent = bundle(person, result, type="transaction")
        sent["entry"][0]["fullUrl"] = "urn:uuid:1"
        return json.loads(hospital.send(sent))["entry"][0]["response"]["location"].removeprefix("Patient/")

    first, second, *again = (send(*each) for each in (("urn:a", 6), ("urn:b", 4), ("urn:a", 7), ("urn:b", 5)))
    assert (first, again) == ("7", ["7", second])
    assert (hospital.results(patient=first), hospital.results(patient=second)) == ([6, 7], [4, 5])


def test_an_icd_9_code_is_read_without_its_dot_and_a_cpt_code_is_not_taken_for_one(hospital):
    hospital.send(hl7("ADT^A08", 8, "DG1|1||42820^^I9"), hl7("ADT^A08", 8, "DG1|1||42820^^C4", patient="p2"))
    assert [hospital.timeline(name).patient.conditions for name in ("p1", "p2")] == [("heart_failure",), ()]
