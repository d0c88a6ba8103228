"""Orders and doses by HL7 v2 and FHIR."""

from zoneinfo import ZoneInfo

import pytest

from tests.builders import given, order
from tests.ingest.senders import (
    RXNORM,
    administration,
    bundle,
    concept,
    dosage,
    dtm,
    hl7,
    iso,
    ras,
    rde,
    request,
    segment,
    stay,
)
from wardcast.ingest.products import Product

DAILY = [(8, 25), (32, 25), (56, 25), (80, 25)]


def hours_of(doses):
    return [hours for hours, _ in doses]


@pytest.mark.parametrize(
    "versions",
    [
        [rde(7), rde(40, "XO", 50), rde(60, "XO", 12.5)],
        [request(dosage(dose), updated=hours) for hours, dose in ((7, 25), (40, 50), (60, 12.5))],
    ],
    ids=["hl7", "fhir"],
)
def test_a_change_of_dose_leaves_the_past_alone_and_a_replay_does_not_undo_it(hospital, versions):
    hospital.send(*versions, *versions, versions[0])
    assert hospital.doses() == [(8, 25), (32, 25), (56, 50), (80, 12.5)]


def test_a_change_with_no_stamp_holds_from_its_arrival(hospital):
    hospital.site.hours = 7
    hospital.send(request())
    hospital.site.hours = 40
    hospital.send(request(dosage(50)), request())
    assert hospital.doses() == [(8, 25), (32, 25), (56, 50), (80, 50)]


def test_a_change_that_names_its_start_holds_from_then(hospital):
    hospital.send(rde(7), rde(33, "XO", 50, start=80))
    assert hospital.doses() == [*DAILY[:3], (80, 50)]


def test_a_stopped_or_cancelled_order_keeps_its_past_and_gives_no_further_dose(hospital):
    for number, stop in enumerate(["DC", "CA"]):
        hospital.send(rde(7, patient=number), rde(40, stop, None, patient=number), rde(50, patient=number))
        assert hospital.doses(patient=str(number)) == DAILY[:2]
    for status in ("stopped", "completed", "cancelled"):
        hospital.send(request(updated=7, patient=status), request(updated=40, status=status, patient=status))
        assert hospital.doses(patient=status) == DAILY[:2]


def test_a_stop_before_a_change_has_begun_does_not_revive_the_old_dose(hospital):
    hospital.send(rde(7), rde(40, "XO", 50), rde(41, "DC", None))
    assert hospital.doses() == DAILY[:2]


def test_an_order_entered_in_error_never_was(hospital):
    hospital.send(request(updated=7), request(dosage(50), updated=40), request(status="entered-in-error", updated=60))
    assert hospital.doses() == []


def test_a_hold_skips_doses_until_its_release(hospital):
    hospital.send(rde(7), rde(20, "HD", None), rde(30))
    assert hospital.doses() == DAILY[:1]
    hospital.send(rde(60, "RL", None))
    assert hospital.doses() == [(8, 25), (80, 25)]
    hospital.send(
        *(request(updated=h, status=s, patient="p2") for h, s in ((7, "active"), (20, "on-hold"), (60, "active")))
    )
    assert hospital.doses(patient="p2") == [(8, 25), (80, 25)]


def test_an_order_taken_up_again_has_no_doses_in_the_gap(hospital):
    hospital.send(request(updated=7), request(updated=20, status="stopped"), request(updated=60))
    assert hospital.doses() == [(8, 25), (80, 25)]


def test_what_is_not_an_order_is_no_exposure(hospital):
    kinds = [
        {"status": "draft"},
        {"intent": "proposal"},
        {"doNotPerform": True},
        {"status": "cancelled"},
    ]
    hospital.send(bundle(*(request(id=f"o{number}", **fields) for number, fields in enumerate(kinds))))
    assert hospital.doses() == []


def test_a_prior_prescription_ends_where_its_successor_starts(hospital):
    hospital.send(
        request(), request(dosage(50, start=56), id="o2", priorPrescription={"reference": "MedicationRequest/o1"})
    )
    assert hospital.doses() == [(8, 25), (32, 25), (56, 50), (80, 50)]


@pytest.mark.parametrize(("category", "during"), [("discharge", []), ("community", DAILY[:2])])
def test_a_prescription_for_home_outlasts_the_stay_in_which_it_was_written(hospital, category, during):
    for_home = {"category": [concept("medicationrequest-category", category)], "updated": 8}
    hospital.send(bundle(request(**for_home), stay(0, 40)))
    assert hospital.doses() == DAILY[2:]
    early = request(patient="p2", **for_home)
    assert "Send it again" in hospital.send(stay(0, patient="p2"), early)
    assert hospital.doses(40, "p2") == during
    hospital.send(stay(0, 40, patient="p2"), early, early)
    assert hospital.doses(patient="p2") == during + DAILY[2:]


def test_fhir_timing(hospital):
    day = {"frequency": 1, "period": 1, "periodUnit": "d"}
    cases = [
        (dosage(**day | {"frequency": 2}), [8, 20, 32, 44, 56]),
        (dosage(**day | {"period": 2}), [8, 56]),
        (dosage(**day | {"period": 2}, timeOfDay=["10:00:00"]), [10, 58]),
        (dosage(timeOfDay=["09:00:00", "21:00:00"]), [9, 21, 33, 45, 57]),
        (dosage(when=["HS"]), [22, 46]),
        (dosage(dayOfWeek=["mon", "wed"]), [8, 56]),
        (dosage(**day, count=2), [8, 32]),
        (dosage(count=1), [8]),
        (dosage(**day, boundsDuration={"value": 36, "code": "h"}), [8, 32]),
        (dosage() | {"asNeededBoolean": True}, []),
        (dosage() | {"timing": {"event": [iso(9), iso(40)]}}, [9, 40]),
        (dosage() | {"timing": {"code": concept("GTS", "QOD")}}, [8, 56]),
        ({"text": "25 mg by mouth twice daily"}, [8, 20, 32, 44, 56]),
        (dosage() | {"timing": {"repeat": {"timeOfDay": ["10:00:00"]}, "code": {"text": "QOD"}}}, [10, 58]),
        (dosage() | {"timing": {"repeat": {"count": 1, "when": ["HS"]}, "code": {"text": "Daily"}}}, [22, 46]),
        (dosage() | {"timing": {"repeat": {"count": 1}, "code": {"text": "Once"}}}, [8]),
        (dosage() | {"timing": {"repeat": {"when": ["MORN"]}, "code": {"text": "Once"}}}, [8]),
        (dosage(count=1) | {"doseAndRate": dosage(0.3, "mg/kg")["doseAndRate"] + dosage()["doseAndRate"]}, [8]),
    ]
    for number, (instruction, expected) in enumerate(cases):
        hospital.send(request(instruction, authoredOn=iso(8), patient=number))
        assert hospital.doses(60, str(number)) == [(hours, 25) for hours in expected], instruction


def test_dosages_in_sequence_follow_each_other_and_others_run_side_by_side(hospital):
    first = dosage(50, frequency=1, period=1, periodUnit="d", count=2) | {"sequence": 1}
    hospital.send(request(first, dosage(25, start=None) | {"sequence": 2}))
    assert hospital.doses() == [(8, 50), (32, 50), (56, 25), (80, 25)]
    morning, evening = dosage(25, when=["MORN"]), dosage(12.5, when=["EVE"])
    hospital.send(request(morning, evening, patient="p2", updated=7), request(morning, patient="p2", updated=33))
    assert hospital.doses(60, "p2") == [(8, 25), (18, 12.5), (32, 25), (56, 25)]


def test_a_running_order_with_no_frequency_is_not_read_as_no_doses(hospital):
    assert "Once a day is assumed" in hospital.send(request(dosage() | {"timing": {}}, authoredOn=iso(8)))
    assert hospital.doses() == DAILY


def test_hl7_timing(hospital):
    cases = [
        ({"pattern": "BID", "f4": "0900~2100"}, [9, 21, 33, 45, 57]),
        ({"pattern": "Q12H", "f4": "0900"}, [9, 21, 33, 45, 57]),
        ({"pattern": "QOD"}, [8, 56]),
        ({"pattern": "QD", "f8": dtm(40)}, [8, 32]),
        ({"pattern": "Q12H", "f6": "1^d"}, [8, 20]),
        ({"pattern": "Q12H", "f14": 3}, [8, 20, 32]),
        ({"pattern": "Q6H", "f9": "PRN"}, []),
        ({"pattern": "Once"}, [8]),
        ({"pattern": "", "f11": "One tablet every other day"}, [8, 56]),
    ]
    for number, (timing, expected) in enumerate(cases):
        hospital.send(rde(7, patient=number, **timing))
        assert hours_of(hospital.doses(60, str(number))) == expected, timing
    old = segment("RXE", f1=f"^Q12H^D1^{dtm(8)}", f2="C03DA01^^ATC", f3=25, f5="mg")
    hospital.send(hl7("RDE^O01", 7, "ORC|NW|O1", old))
    assert hospital.doses() == [(8, 25), (20, 25)]


def test_times_of_day_follow_the_clock_change_and_an_interval_does_not(hospital):
    hospital.site.set(timezone=ZoneInfo("Europe/Berlin"))
    eve = 26 * 24 + 7
    hospital.send(rde(7, start=eve, pattern="QD", f4="0800"), rde(7, start=eve, patient="p2"))
    assert hours_of(hospital.doses(eve + 25)) == [eve, eve + 23]
    assert hours_of(hospital.doses(eve + 25, "p2")) == [eve, eve + 24]


def test_tablets_are_multiplied_by_a_strength_from_wherever_it_is_stated(hospital):
    hospital.map('[drugs.local]\nS25 = "spironolactone 25 mg"')
    ratio = {"numerator": {"value": 25, "code": "mg"}, "denominator": {"value": 1, "unit": "tablet"}}
    made = {
        "resourceType": "Medication",
        "id": "m",
        "ingredient": [{"itemCodeableConcept": concept(RXNORM, "9997"), "strength": ratio}],
    }
    hospital.send(made)
    products = [
        {"medicationCodeableConcept": concept(RXNORM, "313096")},
        {"medicationCodeableConcept": concept("local", "S25")},
        {"medicationCodeableConcept": concept("ndc", "1", "Aldactone 25 MG Oral Tablet")},
        {"medicationReference": {"reference": "https://ehr.example/Medication/m/_history/2"}},
        {"medicationReference": {"reference": "#m"}, "contained": [made]},
    ]
    for number, product in enumerate(products):
        hospital.send(request(dosage(2, "{tbl}"), drug=None, patient=number, **product))
        assert hospital.doses(9, str(number)) == [(8, 50)], product
    assert "strength" in hospital.send(request(dosage(2, "tablet")))
    assert hospital.doses(9) == [(8, None)]


@pytest.mark.parametrize(
    ("name", "amount", "unit", "expected"),
    [
        ("Spironolactone 5 MG/ML Oral Suspension", 5, "mL", (25, "MG")),
        ("KCl 20 mEq/15 mL", 30, "mL", (40, "mEq")),
        ("Potassium chloride 20 mEq (1500 mg) tablet", 2, "tab", (40, "mEq")),
        ("Heparin 5,000 units/mL", 1, "mL", (5000, "units")),
        ("Spironolactone 12,5 mg", 2, "tab", (25, "mg")),
        ("Spironolactone 25 mg tablet", 5, "mL", (5, "mL")),
        ("Entresto 24/26 mg", 1, "tab", (50, "mg")),
        ("Spironolactone", 1, "mg/kg", (None, None)),
    ],
)
def test_a_strength_is_used_only_where_it_is_beyond_doubt(name, amount, unit, expected):
    assert Product.named(name).dose(amount, unit)[1:] == expected


def test_a_combination_gives_the_dose_of_what_bears_on_potassium(hospital):
    hospital.send(request(dosage(2, "tablet"), drug="Hydrochlorothiazide 50 MG / Spironolactone 25 MG Oral Tablet"))
    assert hospital.doses(9) == [(8, 100), (8, 50)]


def test_a_code_and_a_name_that_disagree_are_refused_and_a_local_number_is_no_rxnorm_code(hospital):
    assert "its name says" in hospital.refusal(rde(7, drug="9997^furosemide^RXNORM"))
    hospital.send(rde(7, drug="9997^Paracetamol^LOCAL"))
    assert hospital.doses() == []


def test_potassium_in_a_bag_of_fluid_counts(hospital):
    bag = [segment("RXE", f2="NS^Saline", f3=1000, f5="mL"), segment("TQ1", f3="Once", f7=dtm(8)), "RXR|IV"]
    hospital.send(hl7("RDE^O11", 7, "ORC|NW|O1", *bag, "RXC|B|NS^Saline|1000|mL", "RXC|A|^Potassium chloride|40|mEq"))
    assert hospital.doses() == [(8, 40)]


def test_an_infusion_is_its_rate_times_its_length(hospital):
    period, rate = {"start": iso(8), "end": iso(12)}, {"rateQuantity": {"value": 10, "unit": "mEq/h"}}
    hospital.send(administration(8, drug="KCl", effectiveDateTime=None, effectivePeriod=period, dosage=rate))
    assert hospital.doses() == [(8, 40)]


def test_a_charted_dose_takes_its_slot_one_not_given_is_nothing_and_one_with_no_order_counts(hospital):
    hospital.send(rde(7), ras(8.5), ras(32, f20="RE"), administration(56, status="not-done"))
    hospital.send(administration(60, 40, id="a2", drug="KCl", unit="mEq"))
    assert hospital.doses() == [(8.5, 25), (60, 40), (80, 25)]


def test_a_dose_is_corrected_and_deleted_and_a_resent_first_version_changes_nothing(hospital):
    hospital.send(ras(8), ras(32), ras(8.5, 50, sent=33, f21="U"), ras(8, sent=34))
    assert hospital.doses() == [(8.5, 50), (32, 25)]
    assert "set RXA-21 to D" in hospital.send(ras(32, sent=35).replace("ORC|RE", "ORC|CA"))
    hospital.send(ras(32, sent=35, f21="D"))
    assert hospital.doses() == [(8.5, 50)]


def test_an_order_and_a_dose_by_three_interfaces_count_once_and_any_of_them_can_stop_it(hospital):
    hospital.site.send("p1", order(8, 50, id="O1"), given(8.5, 50, id="A1"))
    hospital.send(rde(7, dose=50), ras(8.5, 50), request(dosage(50, start=7.5)))
    hospital.send(administration(8.5), administration(8.5, id="a2"))
    assert hospital.doses(60) == [(8.5, 50), (32, 50), (56, 50)]
    hospital.send(request(dosage(50, start=7.5), status="stopped", updated=40))
    assert hospital.doses() == [(8.5, 50), (32, 50)]


def test_a_bare_stop_reaches_an_order_that_another_interface_brought_first(hospital):
    hospital.send(request(updated=6), rde(7), rde(40, "DC", None))
    assert hospital.doses() == DAILY[:2]


def test_two_tablets_alike_in_a_bundle_add_up_and_the_bundle_can_be_sent_again(hospital):
    both = bundle(administration(8, id=None), administration(8, id=None))
    hospital.send(both, both)
    assert hospital.doses() == [(8, 25), (8, 25)]


def test_a_dose_with_a_new_subject_leaves_the_first_patient(hospital):
    hospital.send(administration(8, updated=8), administration(8, updated=9, patient="p2"))
    assert (hospital.doses(), hospital.doses(patient="p2")) == ([], [(8, 25)])
