"""Results by HL7 v2 and FHIR: what they say, and how a later message reaches an earlier one."""

from itertools import permutations
from zoneinfo import ZoneInfo

import pytest

from tests.builders import at, lab
from tests.ingest.senders import LOINC, bundle, concept, dtm, hl7, iso, observation, obx, oru, segment


def test_a_written_value_is_read_as_the_lab_meant_it(hospital):
    cases = [
        (">6.5", "NM", (6.5, ">")),
        (">^6.5", "SN", (6.5, ">")),
        ("=4.2", "ST", (4.2, None)),
        ("^4.2", "SN", (4.2, None)),
        ("04.20", "NM", (4.2, None)),
        ("4,2", "NM", (4.2, None)),
        ("GREATER THAN 10", "ST", (10, ">")),
        ("<>^4", "SN", None),
        ("^4^-^7", "SN", None),
        ("4~7", "NM", None),
        ("CLOTTED", "ST", None),
        ("", "NM", None),
    ]
    for number, (value, kind, expected) in enumerate(cases):
        hospital.send(oru(239, obx(value, kind=kind), patient=number))
        found = [(result.value, result.comparator) for result in hospital.timeline(str(number)).results("potassium")]
        assert found == ([expected] if expected else []), value
        assert expected or "result_unreadable" in hospital.flags(number)
    assert "hyperkalemia_measured" in hospital.flags("0")


def test_a_comment_under_a_results_code_is_no_unreadable_result(hospital):
    comment = obx("Hemolyzed. Called to the ward at 0615", kind="TX", unit="", f4=2)
    hospital.send(oru(239, obx(4.2), comment), oru(239, comment, patient="p2"))
    assert [result.hemolyzed for result in hospital.timeline().results("potassium")] == [True]
    assert ["result_unreadable" in hospital.flags(name) for name in ("p1", "p2")] == [False, True]


def test_a_caret_in_the_unit_of_egfr_does_not_cost_the_panel(hospital):
    hospital.send(oru(8, obx(6.2), obx(45, code="33914-3^eGFR^LN", unit="mL/min/1.73m^2")))
    assert (hospital.results(), hospital.results("egfr")) == ([6.2], [45])


def test_a_time_with_no_offset_has_the_headers(hospital):
    hospital.site.set(timezone=ZoneInfo("America/New_York"))
    hospital.send(oru(8, obx(4.2)).replace("080000+0000||ORU", "120000+0200||ORU").replace("080000+0000", "080000"))
    assert hospital.timeline().results("potassium")[0].time == at(6).timestamp()


def test_a_time_that_the_clock_change_repeats_is_refused(hospital):
    message = oru(8, obx(4.2)).replace(dtm(8), "20251026023000")
    assert "WARDCAST_TIMEZONE" in hospital.refusal(message)
    hospital.site.set(timezone=ZoneInfo("Europe/Berlin"))
    assert "clock change" in hospital.refusal(message)


@pytest.mark.parametrize("withdrawal", [obx(6.4, "W"), obx("", "D", unit="")])
def test_a_withdrawn_result_no_longer_counts_and_its_alert_closes(hospital, withdrawal):
    hospital.send(oru(230, obx(4.2), order="S0"), oru(238, obx(6.4)))
    assert hospital.site.alerts("hyperkalemia_measured")[0]["state"] == "open"
    hospital.send(oru(238, withdrawal, sent=239))
    assert hospital.results() == [4.2]
    assert hospital.site.alerts("hyperkalemia_measured")[0]["state"] == "closed"


def test_a_correction_stands_in_any_order_of_arrival_and_through_replays(hospital):
    for number, order in enumerate(permutations(range(3))):
        versions = [
            oru(8, obx(value, status), sent=8, patient=number) for value, status in ((6.0, "P"), (6.1, "F"), (4.1, "C"))
        ]
        hospital.send(*(versions[place] for place in order), versions[1], oru(8, obx(6.1), sent=20, patient=number))
        assert hospital.results(patient=str(number)) == [4.1]


def test_a_correction_reaches_its_original_though_it_moves_the_time_or_changes_the_code(hospital):
    hospital.send(oru(8, obx(6.1)), oru(7, obx(4.1, "C"), sent=9))
    assert [(result.time, result.value) for result in hospital.timeline().results("potassium")] == [
        (at(7).timestamp(), 4.1)
    ]
    hospital.send(oru(7, obx(4.3, "C", code="K^Potassium^L"), sent=10))
    assert hospital.results() == [4.3]


def test_a_second_correction_within_one_second_stands(hospital):
    for value, status in ((6.1, "F"), (4.1, "C"), (5.9, "C"), (4.4, "C"), (6.3, "C")):
        hospital.send(oru(8, obx(value, status)))
        assert hospital.results() == [value]


def test_an_order_number_used_again_does_not_overwrite_a_result(hospital):
    hospital.send(oru(8, obx(6.1)), oru(32, obx(4.1)), oru(8, obx(6.2, "C"), sent=33))
    assert hospital.results() == [6.2, 4.1]
    assert "one of several" in hospital.refusal(oru(None, obx("", "D"), sent=34))


def test_a_preliminary_result_is_made_final_without_its_value(hospital):
    hospital.send(oru(8, obx(5.9, "P")), oru(8, obx("", "U"), sent=9))
    assert [(result.value, result.preliminary) for result in hospital.timeline().results("potassium")] == [(5.9, False)]


def test_a_cancelled_order_takes_its_results_with_it(hospital):
    hospital.send(oru(8, obx(5.9)), oru(9, obx(4.0), order="S12"), oru(8, sent=10, f25="X"))
    assert hospital.results() == [4.0]


@pytest.mark.parametrize("is_mapped", [True, False])
def test_a_hemolysis_index_is_read_in_words(hospital, is_mapped):
    hospital.site.app.monitors = {}
    hospital.map('hemolysis_index_limit = 50\n[labs.L]\nHI = "hemolysis_index"' * is_mapped)
    yes, no = (
        ["Moderate", "2+", "Present", "Hemolyzed", "mäßig"],
        ["Negative", "Not detected", "No gross hemolysis", "-"],
    )
    cases = [("Hemolysis index", grade, grade in yes) for grade in (*yes, *no)]
    cases += [("Hämolyse", "stark", True), ("H-Index", "120", is_mapped), ("Hemolytic anemia panel", "pos", is_mapped)]
    for number, (name, grade, expected) in enumerate(cases):
        by_hl7, by_fhir = f"h{number}", f"f{number}"
        index = observation(8, None, "i", patient=by_fhir, code=concept("L", "HI", name), valueString=grade)
        hospital.send(
            oru(8, obx(5.9), obx(grade, code=f"HI^{name}^L", unit="", kind="ST"), patient=by_hl7),
            bundle(observation(8, 5.9, patient=by_fhir), index),
        )
        found = [hospital.timeline(each).results("potassium")[0].hemolyzed for each in (by_hl7, by_fhir)]
        assert found == [expected] * 2, (name, grade)


@pytest.mark.parametrize("is_by_identifier", [True, False])
def test_a_hemolysis_index_marks_no_other_patients_result(hospital, is_by_identifier):
    def sent_for(patient, resource):
        if is_by_identifier:
            return resource | {"subject": {"identifier": {"system": "urn:mrn", "value": patient}}}
        own = {"specimen": {"reference": "#s"}, "contained": [{"resourceType": "Specimen", "id": "s"}]}
        return resource | own | {"subject": {"reference": f"Patient/{patient}"}}

    hospital.map('patient_identifier_system = "urn:mrn"' * is_by_identifier)
    index = observation(8, None, "i", code={"text": "Hemolysis index"}, valueString="gross")
    results = [sent_for(name, observation(8, 6.9, name)) for name in ("p1", "p2")]
    hospital.send(bundle(sent_for("p1", index), *results))
    assert [hospital.timeline(name).results("potassium")[0].hemolyzed for name in ("p1", "p2")] == [True, False]


def test_a_resource_labelled_as_test_data_is_stored_only_on_a_test_site(hospital):
    label = {"system": "http://terminology.hl7.org/CodeSystem/v3-ActReason", "code": "HTEST"}
    tagged, secured = {"meta": {"tag": [label]}}, {"meta": {"security": [label]}}
    messages = [
        observation(8, 6.1, "a") | secured,
        bundle(observation(9, 6.2, "b"), type="transaction") | tagged,
        bundle(observation(10, 6.3, "c") | tagged, observation(11, 4.0, "d"), type="batch"),
    ]
    assert all("It is not stored" in hospital.send(message) for message in messages)
    hospital.send(observation(12, 99, "faulty") | tagged)
    assert (hospital.results(), hospital.site.get("/v1/messages")["items"]) == ([4.0], [])
    hospital.set(hl7_store_training=True)
    hospital.send(*messages)
    assert hospital.results() == [6.1, 6.2, 6.3, 4.0]


def test_hemolysis_is_seen_wherever_a_lab_says_it(hospital):
    hospital.map('hemolysis_index_limit = 50\n[labs.L]\nHI = "hemolysis_index"')
    cases = [
        (segment("SPM", f4="SER", f24="HEM^Hemolyzed"), True),
        ("NTE|1||Specimen slightly haemolysed", True),
        (obx(120, code="HI^H index^L", unit=""), True),
        (obx(10, code="HI^H index^L", unit=""), False),
        ("NTE|1||Not hemolyzed. No visible hemolysis.", False),
        ("NTE|1||No evidence of hemolysis. No icterus, lipemia or hemolysis. Recollect if hemolyzed.", False),
        ("NTE|1||Hemolysis index <15 (normal)", False),
        ("NTE|1||Previous sample was hemolyzed; this is a redraw", False),
        ("NTE|1||Like the previous sample this is hemolyzed", True),
        ("NTE|1||Free from hemolysis. Hemolysis unlikely. Hämolyse nicht nachweisbar", False),
        ("NTE|1||Cannot be attributed to hemolysis. Elevation not related to hemolysis", False),
        ("NTE|1||Not reliable due to hemolysis", True),
    ]
    for number, (remark, expected) in enumerate(cases):
        hospital.send(oru(8, obx(5.9), remark, patient=number))
        assert hospital.timeline(str(number)).results("potassium")[0].hemolyzed is expected, remark
    specimen = {"resourceType": "Specimen", "id": "s", "subject": {"reference": "Patient/p1"}}
    hospital.send(
        specimen | {"condition": [concept("v2-0493", "HEM")]}, observation(8, 5.9, specimen={"reference": "Specimen/s"})
    )
    hospital.send(bundle(observation(9, 5.8, id="k2"), observation(9, 90, id="h", code=concept("L", "HI"))))
    assert [result.hemolyzed for result in hospital.timeline().results("potassium")] == [True, True]


def test_urine_and_red_cell_potassium_are_never_taken_for_plasma(hospital):
    hospital.map('[labs.L]\nPOT = "potassium"')
    hospital.send(
        oru(1, obx(6.5, code="2828-2^Potassium^LN"), obx(9, code="2824-1^^LN"), obx(7, code="K^Potassium, urine^L")),
        oru(2, obx(6.5, code="POT^Potassium^L"), segment("SPM", f4="UR^Urine"), order="S2"),
        oru(3, obx(6.5, code="K^Potassium^L"), order="S3", f4="UE^Urine electrolytes"),
        oru(3, obx(6.5, code="K^Potassium^L"), order="S4", f4="UE^Electrolytes, random urine"),
        observation(4, 6.5, loinc="21476-7"),
        observation(5, 6.5, id="k2", specimen={"display": "Urine"}),
    )
    assert hospital.results() == hospital.timeline().unreadable("potassium") == []


def test_serum_beside_urine_in_one_order_still_counts(hospital):
    both = [obx(60, code="2828-2^^LN"), obx(6.2), segment("SPM", f4="UR"), segment("SPM", f4="SER")]
    hospital.send(oru(8, *both), oru(9, obx(6.3), order="S2", f4="UE^Urine and serum electrolytes"))
    assert hospital.results() == [6.2, 6.3]
    assert "specimen is not blood" in hospital.send(oru(10, obx(6.4), segment("SPM", f4="UR"), order="S3"))


def test_a_result_with_a_bad_unit_is_unreadable_until_it_is_sent_again(hospital):
    creatinine = "14682-9^Creatinine^LN"
    for unit in ("umol", ""):
        assert "unit" in hospital.refusal(oru(8, obx(4.2), obx(88.4, code=creatinine, unit=unit)))
    assert (hospital.results(), len(hospital.timeline().unreadable("creatinine"))) == ([4.2], 1)
    assert "record_incomplete" in hospital.flags()
    hospital.send(oru(8, obx(88.4, code=creatinine, unit="µmol/L")))
    assert hospital.results("creatinine") == [pytest.approx(1.0)]
    assert "record_incomplete" not in hospital.flags()


def test_a_message_in_latin_1_keeps_its_micro_sign(hospital):
    message = oru(8, obx(88.4, code="14682-9^^LN", unit="µmol/L")).replace("2.5.1", "2.5.1||||||8859/1")
    hospital.send(message.encode("latin-1"))
    assert hospital.results("creatinine") == [pytest.approx(1.0)]


def test_each_patient_of_a_message_gets_their_own_results(hospital):
    request = segment("OBR", f3="S1", f7=dtm(8))
    hospital.send(hl7("ORU^R01", 8, request, obx(4.0), "PID|2||p2", request, obx(6.0)))
    assert (hospital.results(), hospital.results(patient="p2")) == ([4.0], [6.0])


def test_an_observations_status_decides_whether_it_counts(hospital):
    statuses = [
        "registered",
        "cancelled",
        "entered-in-error",
        "preliminary",
        "final",
        "amended",
        "corrected",
        "unknown",
    ]
    hospital.send(bundle(*(observation(n, 4 + n / 10, id=status, status=status) for n, status in enumerate(statuses))))
    assert hospital.results() == [4.3, 4.4, 4.5, 4.6, 4.7]
    assert "status" in hospital.refusal(observation(8, 4.2, status="done"))
    assert "modifierExtension" in hospital.refusal(observation(8, 4.2, modifierExtension=[{"url": "negated"}]))


def test_a_comparator_is_kept_and_an_absent_value_is_flagged(hospital):
    hospital.send(observation(230, None, valueQuantity={"value": 6.5, "comparator": ">", "code": "mmol/L"}))
    hospital.send(observation(239, None, id="k2", dataAbsentReason=concept("absent", "error")))
    assert hospital.timeline().results("potassium")[0].comparator == ">"
    assert {"hyperkalemia_measured", "result_unreadable"} <= hospital.flags()


def test_version_two_stands_though_version_one_comes_after_it(hospital):
    hospital.send(observation(8, 4.1, updated=10), observation(8, 6.1, updated=9))
    assert hospital.results() == [4.1]
    hospital.send(observation(9, 4.2, id="k2", status="corrected"), observation(9, 6.1, id="k2"))
    assert hospital.results() == [4.1, 4.2]


@pytest.mark.parametrize(("first", "second"), [({"updated": 238}, {"updated": 239}), ({}, {"status": "amended"})])
def test_a_result_with_a_new_subject_leaves_the_first_patient_in_either_order(hospital, first, second):
    for id, order in (("k1", 1), ("k2", -1)):
        wrong, right = f"wrong-{id}", f"right-{id}"
        versions = [
            observation(238, 6.4, id, patient=wrong, **first),
            observation(238, 6.4, id, patient=right, **second),
        ]
        hospital.send(*versions[::order], *versions)
        assert (hospital.results(patient=wrong), hospital.results(patient=right)) == ([], [6.4])
    alerts = hospital.site.alerts("hyperkalemia_measured")
    assert {alert["patient_id"] for alert in alerts if alert["state"] == "open"} == {"right-k1", "right-k2"}


def test_a_result_can_move_back_and_an_id_used_for_another_result_moves_nothing(each_hospital):
    each_hospital.send(*(observation(8, 6.4, updated=9 + n, patient=name) for n, name in enumerate(["p1", "p2", "p1"])))
    each_hospital.send(observation(8, 4.0, updated=20, patient="p3"))
    assert [each_hospital.results(patient=name) for name in ("p1", "p2", "p3")] == [[6.4], [], [4.0]]


def test_a_bare_entered_in_error_reaches_its_original_and_no_duplicate_of_it(hospital):
    hospital.send(observation(8, 6.4), observation(8, 6.4, id="duplicate", status="entered-in-error"))
    assert hospital.results() == [6.4]
    hospital.send(observation(8, None, status="entered-in-error", effectiveDateTime=None))
    assert hospital.results() == []


def test_a_correction_with_no_id_reaches_the_result_of_its_time(hospital):
    hospital.send(observation(8, 6.1, id=None), observation(8, 4.1, id=None, status="corrected"))
    hospital.send(observation(8, 6.1, id=None))
    assert hospital.results() == [4.1]


def test_one_result_by_three_interfaces_counts_once_and_any_of_them_can_correct_it(hospital):
    hospital.site.send("p1", lab(8, 6.1, id="L1"))
    hospital.send(oru(8, obx(6.1)), observation(8, 6.1))
    assert hospital.results() == [6.1]
    hospital.send(oru(8, obx(4.1, "C"), sent=9), observation(8, 6.1))
    assert hospital.results() == [4.1]
    hospital.send(observation(8, 4.1, status="entered-in-error"))
    assert hospital.results() == []


def test_panels_weights_and_vital_signs(hospital):
    part = {"code": concept(LOINC, "2823-3"), "valueQuantity": {"value": 5.1, "unit": "mEq/L"}}
    vital = [concept("category", "vital-signs")]
    hospital.send(
        observation(8, None, loinc="24326-1", component=[part], issued=iso(9)),
        observation(8, 154, id="w", loinc="29463-7", unit="[lb_av]", category=vital),
        observation(8, 72, id="pulse", loinc="8867-4", unit="/min", category=vital),
    )
    timeline = hospital.timeline()
    assert [(result.value, result.reported) for result in timeline.results("potassium")] == [(5.1, at(9).timestamp())]
    assert timeline.patient.weight_kg == pytest.approx(69.85, abs=0.01)
    assert hospital.site.get("/v1/unmapped-codes")["items"] == []
    hospital.send(observation(8, None, loinc="24326-1", status="entered-in-error"))
    assert hospital.results() == []


def test_one_laboratorys_correction_or_cancellation_spares_anothers_result_of_that_number(hospital):
    hospital.send(oru(8, obx(6.8), order="7^NORTH"), oru(9, obx(4.0, "C"), order="7^SOUTH"))
    assert hospital.results() == [6.8, 4.0]
    hospital.send(oru(10, order="7^SOUTH", f25="X"))
    assert hospital.results() == [6.8]
    hospital.send(oru(11, order="7", f25="X"))
    assert hospital.results() == []


def test_a_local_test_with_a_short_name_is_flagged_until_it_is_mapped(hospital):
    names = {"K+ (BGA)": ["potassium"], "K arterial": ["potassium"], "Mg (S)": ["magnesium"], "Vitamin K": []}
    for number, (name, at_stake) in enumerate(names.items()):
        hospital.send(oru(8, obx(6.8, code=f"X9^{name}^L"), patient=number))
        assert [gap.name for gap in hospital.timeline(str(number)).record.gaps] == at_stake, name
