"""Drugs and their dosages by each interface, and the RxNorm release that names their codes."""

import json
import random
import re
import zipfile
from datetime import UTC, datetime

import pytest

from tests.builders import at, encounter, lab, order
from tests.builders import patient as facts
from tests.ingest.senders import RXNORM, concept, dosage, dtm, hl7, iso, ras, rde, request, resource, segment
from tests.ingest.test_fuzzing import damaged_hl7, damaged_json
from tests.sites import TESTER
from wardcast.cds.case import HookCase
from wardcast.cds.protocol import Call
from wardcast.errors import InputError
from wardcast.ingest.rxnorm import read_release
from wardcast.record.state import ClinicalState
from wardcast.services.records import drug_codes

NDC = "http://hl7.org/fhir/sid/ndc"
KCL = "^potassium chloride"
CASES_WRITTEN = datetime(2027, 1, 1, 6, tzinfo=UTC)


def written(text, drug="potassium chloride", start=8, **fields):
    return request({"text": text}, drug=drug, authoredOn=iso(start), **fields)


def statement(dose=50, id="s1", patient="p1", **fields):
    own = {"status": "active", "medicationCodeableConcept": {"text": "spironolactone"}}
    return resource("MedicationStatement", id, None, patient, own | {"dosage": [dosage(dose, start=None)]} | fields)


def daily_amounts(timeline):
    return {course.drug.name: course.daily_amount for course in timeline.running(timeline.record.drugs)}


def test_co_trimoxazole_is_the_same_dose_by_every_interface(hospital, command, tmp_path):
    hospital.site.send("rest", order(8, 960, "co-trimoxazole"))
    hospital.send(rde(7, drug="^Co-trimoxazole", dose=960, patient="hl7"))
    hospital.send(request(dosage(960), drug="co-trimoxazole", patient="fhir"))
    hospital.send(written("800/160 mg daily", "sulfamethoxazole-trimethoprim", patient="text"))
    (file := tmp_path / "events.csv").write_text(
        f"patient_id,kind,time,code,value,unit,every_hours\ncsv,order,{iso(8)},Bactrim DS,1,tablet,24\n"
    )
    assert command("import", file).exit_code == 0
    for patient in ("rest", "hl7", "fhir", "text", "csv"):
        assert hospital.doses(9, patient) == [(8, 160)], patient


def test_words_that_are_not_understood_reach_the_reply_the_order_and_the_worklist(hospital):
    hospital.site.send("p1", lab(238, 4.5))
    assert "dialysis days" in hospital.send(written("25 mg daily except on dialysis days", "spironolactone", 230))
    timeline = hospital.timeline()
    assert "dialysis days" in timeline.record.orders[0].unsure
    assert "dialysis days" in ClinicalState.of(timeline).taking("spironolactone")[0].doubt
    [row] = hospital.site.get("/v1/worklist")["items"]
    flag = next(flag for flag in row["flags"] if flag["code"] == "dosage_unsure")
    assert (flag["title"], flag["caveat"]) == ("Dosage unsure: spironolactone", True)
    assert "dialysis days" in flag["message"]
    hospital.send(written("25 mg daily", "spironolactone", 230))
    assert "dosage_unsure" not in hospital.flags()


def test_advice_raises_no_dose_whose_dosage_is_unsure(hospital):
    results = [lab(hours, 4.0) for hours in (100, 170, 238)] + [lab(238, 0.8, "creatinine", unit="mg/dL")]
    advised = []
    for number, text in enumerate(["25 mg daily", "25 mg daily, double at weekends if swollen"]):
        hospital.site.send(str(number), facts(age_years=60, sex="male", indication="heart_failure"), *results)
        hospital.send(written(text, "spironolactone", -2000, patient=number))
        advised.append(json.dumps(hospital.site.get(f"/v1/patients/{number}/dose-advice")))
    assert ["ruled out by an unsure dosage" in advice for advice in advised] == [False, True]


@pytest.mark.parametrize(
    ("text", "hours", "is_unsure"),
    [
        ("Take 1 tablet (25 mg total) by mouth daily., Starting Mon 3/2/2026, Normal", [8, 32, 56], False),
        ("una vez al día", [8, 32, 56], False),
        ("daily for 2 doses", [8, 32], False),
        ("on Monday and Wednesday", [8, 56], False),
        ("25 mg twice daily", [8, 32, 56], True),
        ("50 mg daily", [8, 32, 56], True),
        ("skip on dialysis days", [8, 32, 56], True),
    ],
)
def test_words_complete_the_fields_beside_them_and_never_overrule_them(hospital, text, hours, is_unsure):
    hospital.send(request(dosage() | {"text": text}))
    assert hospital.doses(60) == [(hour, 25) for hour in hours]
    assert bool(hospital.timeline().record.orders[0].unsure) == is_unsure


def test_the_older_timing_field_has_totals_conditions_and_sequences(hospital):
    cases = {
        f"^Q4H^^{dtm(8)}^^R^^^^^^2": [8, 12],
        f"^Q4H^T120^{dtm(8)}": [8, 12, 16],
        f"^Q4H^INDEF^{dtm(8)}^^R^PRN K below 3.5": [],
        f"^Q4H^INDEF^{dtm(8)}^^R^if K below 3.5": [],
        f"^QD^INDEF^{dtm(8)}^^R^hold if K above 5": [8, 32, 56],
        f"^Q12H^D1^{dtm(8)}^^^^^S~^QD": [8, 20, 32, 56],
    }
    for number, (timing, hours) in enumerate(cases.items()):
        hospital.send(hl7("RDE^O01", 7, "ORC|NW|O1", f"RXE|{timing}|{KCL}|40||mEq", patient=number))
        assert hospital.doses(60, str(number)) == [(hour, 40) for hour in hours], timing
    assert "hold if" in hospital.timeline("4").record.orders[0].unsure


def test_an_infusion_runs_until_it_is_stopped_and_a_charted_bag_counts_once(hospital):
    bag = [segment("RXE", f2="NS^Saline", f3=1000, f5="mL", f23=100, f24="mL/h"), segment("TQ1", f3="C", f7=dtm(8))]
    hospital.send(hl7("RDE^O11", 7, "ORC|NW|O1", *bag, "RXR|IV", f"RXC|A|{KCL}|20|mEq"), rde(28, "DC", None))
    assert hospital.doses() == [(hour, 2) for hour in range(8, 28)]
    hospital.send(ras(8, 20, drug=KCL, unit="mEq"))
    assert hospital.doses() == [(8, 20), *((hour, 2) for hour in range(18, 28))]


def test_an_infusion_of_unknown_strength_is_not_a_usual_dose_every_hour(hospital):
    by_rate = {"doseAndRate": [{"rateQuantity": {"value": 100, "unit": "mL/h"}}]}
    assert "unknown" in hospital.send(request(by_rate, drug="KCl in saline", authoredOn=iso(8)))
    assert hospital.doses(40) == [(8, None), (32, None)]


def test_a_dose_form_beside_the_name_makes_it_local(hospital):
    drops = {"resourceType": "Medication", "id": "m", "code": {"text": "trimethoprim"}, "form": {"text": "Eye drops"}}
    hospital.send(drops, request(drug=None, medicationReference={"reference": "Medication/m"}))
    hospital.send(hl7("RDE^O11", 7, "ORC|NW|O1", segment("RXE", f1="^QD", f2="^diclofenac", f3=2, f5="g", f6="GEL")))
    assert hospital.doses() == []


def test_a_reported_medicine_is_taken_until_an_order_takes_over(hospital):
    hospital.site.send("p1", encounter(0))
    hospital.send(statement(effectivePeriod={"start": iso(8)}))
    assert hospital.doses(60) == [(8, 50), (32, 50), (56, 50)]
    hospital.site.send("p1", order(50, 25), encounter(90, "discharge"))
    assert hospital.doses(200) == [(8, 50), (32, 50), (50, 25), (74, 25)]


@pytest.mark.parametrize("said", [{"reportedBoolean": True}, {"reportedReference": {"reference": "Patient/p1"}}])
def test_a_request_is_reported_whether_or_not_it_names_the_reporter(hospital, said):
    hospital.send(request(category=[{"coding": [{"code": "community"}]}], **said))
    events = hospital.site.get("/v1/patients/p1/events", kind="order")["items"]
    assert [each["event"]["reported"] for each in events] == [True]


def test_a_medicine_that_is_both_prescribed_and_reported_counts_once_and_one_not_taken_never(hospital):
    hospital.send(request(dosage(25)), statement(25, effectiveDateTime=iso(60)))
    assert hospital.doses() == [(8, 25), (32, 25), (56, 25), (80, 25)]
    hospital.send(statement(patient="p2", status="not-taken"), statement(patient="p3", effectiveDateTime="2024"))
    assert [daily_amounts(hospital.timeline(patient)) for patient in ("p2", "p3")] == [{}, {"spironolactone": 50}]


def test_a_prescription_that_was_over_hides_no_medicine_that_is_reported_after_it(hospital):
    hospital.site.send("p1", encounter(0), order(8, 25), encounter(100, "discharge"))
    hospital.site.send("p2", order(-3000, 25, end=at(-2000)))
    hospital.send(statement(), statement(patient="p2", effectiveDateTime="2024", dateAsserted=iso(230)))
    assert [daily_amounts(hospital.timeline(name)) for name in ("p1", "p2")] == [{"spironolactone": 50}] * 2
    assert {amount for _, amount in hospital.doses(99)} == {25}


def test_a_reported_course_runs_and_a_reported_lasting_medicine_is_no_start(hospital):
    course = {"medicationCodeableConcept": {"text": "Bactrim DS"}, "dosage": [{"text": "1 tab bid for 7 days"}]}
    hospital.send(statement(dateAsserted=iso(230), **course))
    assert daily_amounts(hospital.timeline()) == {"trimethoprim": 320}
    for intent in ("plan", "order"):
        hospital.site.send(intent, lab(238, 5.3))
        hospital.send(written("50 mg daily", "spironolactone", 239, intent=intent, patient=intent))
    assert ["mra_outside_limits" in hospital.flags(name) for name in ("plan", "order")] == [False, True]


@pytest.mark.parametrize(
    ("days_ago", "dispense", "state"),
    [
        (20, {"expectedSupplyDuration": {"value": 30, "unit": "d"}}, "runs"),
        (60, {"expectedSupplyDuration": {"value": 30, "unit": "d"}}, "unsure"),
        (200, {"expectedSupplyDuration": {"value": 30, "unit": "d"}, "numberOfRepeatsAllowed": 11}, "runs"),
        (200, {"expectedSupplyDuration": {"value": 30, "unit": "d"}}, "ended"),
        (45, {"expectedSupplyDuration": {"value": 7, "unit": "days"}, "validityPeriod": {"end": iso(5000)}}, "ended"),
        (200, {"quantity": {"value": 250, "unit": "mg"}, "numberOfRepeatsAllowed": 0}, "ended"),
        (200, {"quantity": {"value": 750, "unit": "mg"}, "numberOfRepeatsAllowed": 11}, "runs"),
        (200, {"quantity": {"value": 250, "unit": "mg"}}, "runs"),
        (900, {"validityPeriod": {"end": iso(-400 * 24)}}, "ended"),
    ],
)
def test_an_order_still_called_active_ends_once_it_has_long_lapsed(hospital, days_ago, dispense, state):
    hospital.send(written("25 mg daily", "spironolactone", 240 - 24 * days_ago, dispenseRequest=dispense))
    running = (timeline := hospital.timeline()).running(timeline.record.drugs)
    assert ("ended" if not running else "unsure" if running[0].unsure else "runs") == state


def concept_row(code, term_type, name, source="RXNORM"):
    return f"{code}|ENG||||||||{code}||{source}|{term_type}|{code}|{name}||N|4096|\n"


NAMES = "".join(
    [
        concept_row(1, "SY", "SMX-TMP"),
        concept_row(1, "SCD", "sulfamethoxazole 800 MG / trimethoprim 160 MG Oral Tablet"),
        concept_row(1, "DP", "Some other name", source="MTHSPL"),
        concept_row(2, "SBD", "eplerenone 25 MG Oral Tablet [Madeupra]"),
        concept_row(3, "SBDG", "Madeupra Pill"),
        concept_row(4, "SCD", "acetaminophen 500 MG Oral Tablet"),
    ]
)
PACKAGES = "1|||9|AUI|1|||NDC|RXNORM|01234056789|N|4096|\n2|||9|AUI|2|||DM_SPL_ID|MTHSPL|1|N|4096|\n"


def test_a_loaded_release_names_bare_codes_ndcs_and_brands_and_waiting_orders_are_read_again(
    hospital, command, tmp_path
):
    def coded(system, code, patient):
        return request(dosage(1, "tablet"), drug=None, medicationCodeableConcept=concept(system, code), patient=patient)

    hospital.send(coded(RXNORM, "1", "early"))
    assert hospital.doses(9, "early") == []
    with zipfile.ZipFile(release := tmp_path / "release.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("rrf/RXNCONSO.RRF", NAMES)
        archive.writestr("rrf/RXNSAT.RRF", PACKAGES)
    assert "4 RxNorm codes" in command("codes", "load", release).stdout
    assert command("codes", "load", release).exit_code == 0

    hospital.send(coded(NDC, "1234-0567-89", "ndc"), coded(NDC, "0123456789", "ten"), coded(RXNORM, "4", "other"))
    hospital.send(rde(7, drug="01234056789^^NDC", dose=1, unit="TAB", patient="hl7"))
    assert hospital.api.put("/v1/patients/rest", json={}).is_success
    body = order(8, 1, "rxnorm:1", unit="tablet").model_dump(mode="json")
    assert hospital.api.post("/v1/patients/rest/orders", json=body).is_success
    for patient in ("early", "ndc", "ten", "hl7", "rest"):
        assert hospital.doses(9, patient) == [(8, 160)], patient
    hospital.send(request(dosage(2, "tablet"), drug="Madeupra 25 mg"), coded(RXNORM, "3", "group"))
    assert (hospital.doses(9), hospital.doses(9, "group")) == ([(8, 50)], [(8, None)])
    assert hospital.site.get("/v1/unmapped-codes")["items"] == []


@pytest.mark.parametrize(
    ("content", "cause"), [(b"", "no RxNorm names"), (b"RXCUI,STR\n", "Line 1"), (NAMES.encode("utf-16"), "UTF-8")]
)
def test_a_file_that_is_no_release_is_refused_with_the_cause(tmp_path, content, cause):
    (file := tmp_path / "RXNCONSO.RRF").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        read_release(file)


def receive_case(hospital, shared, name):
    """The timeline that a file of the reference cases gives, with any draft orders signed."""
    hospital.site.hours = (CASES_WRITTEN - at(0)).total_seconds() / 3600
    body = (shared / "cases/messages" / name).read_bytes()
    if name.startswith("cds"):
        case = HookCase(hospital.site.asgi.state.interfaces, TESTER, Call.model_validate_json(body))
        return case.timeline([draft.order for draft in case.drafts])
    hospital.send(json.loads(body) if name.startswith("fhir") else body.decode())
    return hospital.timeline(re.search(r"(?:Patient/|PID\|1\|\|)([\w-]+)", body.decode())[1])


@pytest.mark.parametrize(
    ("name", "daily"),
    {
        "cds-spiro-hctz-coded.json": {"spironolactone": 50, "hydrochlorothiazide": 50},
        "cds-unknown-brand.json": {"benazepril": 40},
        "cds-home-med-plan.json": {"spironolactone": 100, "potassium_chloride": 20},
        "cds-eye-drops.json": {},
        "cds-old-short-course.json": {},
        "fhir-epic-strength.json": {"potassium_chloride": 20},
        "fhir-medicationstatement.json": {"spironolactone": 50},
        "fhir-openmrs-frequency.json": {"spironolactone": 25},
        "fhir-order-expired-in-2012.json": {},
        "fhir-pot-chloride-abbreviated.json": {"potassium_chloride": 40, "trimethoprim": 320},
        "fhir-sig-daily-plus-extra-becomes-prn.json": {"spironolactone": 50},
        "fhir-sig-half-or-two-tablets.json": {"spironolactone": 12.5, "potassium_chloride": 80},
    }.items(),
)
def test_the_reference_cases_give_their_daily_doses(hospital, shared, name, daily):
    timeline = receive_case(hospital, shared, name)
    assert daily_amounts(timeline) == daily
    assert not any(order.unsure for order in timeline.record.orders)


@pytest.mark.parametrize(
    ("name", "total"),
    {
        "fhir-bag-with-two-salts.json": 80,
        "fhir-rate-only-kcl.json": 80,
        "fhir-sig-two-doses-runs-for-ever.json": 80,
        "hl7-rde-no-pattern-continuous.hl7": 96,
        "hl7-tq-v23-total-occurrences.hl7": 80,
        "hl7-tq-v23-prn-condition.hl7": 0,
    }.items(),
)
def test_the_reference_cases_give_their_whole_amount_of_potassium(hospital, shared, name, total):
    timeline = receive_case(hospital, shared, name)
    doses = timeline.doses(timeline.drugs("potassium_salt"), timeline.as_of - 1e6, timeline.as_of + 1e6)
    assert timeline.drugs("potassium_salt")
    assert sum(dose.amount for dose in doses) == total


def test_the_reference_case_of_a_bare_product_code_is_known_once_rxnorm_is_loaded(hospital, shared, command):
    assert "1,960 RxNorm codes" in command("codes", "load", shared / "data/rxnorm/RXNCONSO.RRF").stdout
    assert daily_amounts(receive_case(hospital, shared, "cds-bare-scd.json")) == {"trimethoprim": 160}


def dosage_messages():
    quantity, hours = {"value": 100, "unit": "mL"}, {"value": 2, "unit": "h"}
    repeat = {"frequency": 2, "period": 1, "periodUnit": "d", "duration": 1, "durationUnit": "h", "count": 3}
    rates = [
        {"rateRatio": {"numerator": quantity, "denominator": hours}},
        {"rateQuantity": {"value": 5, "unit": "mL/h"}},
    ]
    dosages = [
        {"text": "1/2 tab bid x 2 days, then daily", "sequence": 1, "timing": {"code": {"text": "BID"}}},
        {"doseAndRate": [*rates, {"doseQuantity": quantity}], "timing": {"repeat": repeat}, "sequence": 2},
        {"doseAndRate": rates, "timing": {"repeat": {"boundsPeriod": {"start": iso(8), "end": iso(12)}}}},
        {"timing": {"repeat": {"dayOfWeek": ["mon"], "timeOfDay": ["09:00:00"], "period": 2, "periodUnit": "wk"}}},
    ]
    strength = {"numerator": {"value": 40, "unit": "mEq"}, "denominator": {"value": 250, "unit": "mL"}}
    salts = [{"itemCodeableConcept": {"text": name}, "strength": strength} for name in ("KCl", "potassium acetate")]
    bag = {
        "medicationReference": {"reference": "#m"},
        "contained": [{"resourceType": "Medication", "id": "m", "ingredient": salts}],
    }
    supply = {"expectedSupplyDuration": hours, "numberOfRepeatsAllowed": 1, "validityPeriod": {"end": iso(9)}}
    encoded = segment(
        "RXE", f2=KCL, f3=1000, f4=1000, f5="mL", f7="^daily", f22="H2", f23=100, f24="mL/h", f25=2, f26="mEq"
    )
    timing = segment("TQ1", f2="1^tab", f3="C", f5="1^h", f6="2^d", f7=dtm(8), f10="x", f12="S", f13="1^h", f14=2)
    return [
        request(*dosages, drug=None, authoredOn=iso(8), dispenseRequest=supply, **bag),
        statement(dosage=dosages, effectivePeriod={"start": "2025-01", "end": iso(90)}, dateAsserted=iso(9)),
        hl7(
            "RDE^O11", 7, "ORC|NW|O1", encoded, timing, timing, "RXC|B|^Saline|1000|mL", f"RXC|A|{KCL}|20|mEq|2|mEq/mL"
        ),
        hl7("RDE^O01", 7, "ORC|NW|O2", f"RXE|1&tab^Q4H&0800^T80^{dtm(8)}^{dtm(30)}^R^^x 2^S^^H1^2~^QD|{KCL}|40||mEq"),
    ]


@pytest.mark.parametrize("rounds", [40, pytest.param(3000, marks=pytest.mark.soak)])
def test_a_damaged_dosage_is_stored_or_refused_and_the_patient_can_still_be_assessed(hospital, rounds):
    chance, messages = random.Random(rounds), dosage_messages()
    hospital.send(*messages)
    for number in range(rounds):
        message, patient = chance.choice(messages), f"f{number}"
        hospital.site.send(patient, lab(238, 6.8))
        if isinstance(message, dict):
            message = message | {"subject": {"reference": f"Patient/{patient}"}, "id": patient}
            path, body = f"/fhir/{message['resourceType']}", damaged_json(message, chance)
        else:
            path, body = "/hl7v2", damaged_hl7(message.replace("p1", patient), chance)
        assert hospital.api.post(path, content=body).status_code < 500, body
        assert "hyperkalemia_measured" in hospital.flags(patient), body


def test_a_later_release_renames_codes_and_keeps_those_that_it_dropped(each_hospital):
    app = each_hospital.site.app
    drug_codes.load(app, {"rxnorm": {"1": "old", "2": "dropped"}})
    drug_codes.load(app, {"rxnorm": {"1": "new"}})
    assert [drug_codes.name_of(app, "rxnorm", code) for code in "123"] == ["new", "dropped", None]


def test_an_orders_bounds_may_be_a_year_or_a_month(hospital):
    lapsed = {"validityPeriod": {"start": "2023", "end": "2024-02"}}
    assert "ended on 2024-02-29" in hospital.send(request(dosage(start=None), dispenseRequest=lapsed))


def test_a_combination_coded_by_its_ingredients_has_one_dose_in_either_order_of_the_codes(hospital):
    for name, codes in (("p1", ["5487", "9997"]), ("p2", ["9997", "5487"])):
        coded = {"coding": [{"system": RXNORM, "code": code} for code in codes]}
        hospital.send(request(dosage(50), medicationCodeableConcept=coded, patient=name))
        assert hospital.doses(9, name) == [(8, None), (8, 50)]
