"""Patients, their ids and their stays."""

import math

from tests.ingest.senders import adt, bundle, dtm, hl7, iso, observation, obx, oru, stay

MRN = "urn:example:mrn"
PATIENT = {"resourceType": "Patient", "id": "f1", "gender": "female", "birthDate": "1951-03-02"}
PATIENT["identifier"] = [{"system": "urn:example:other", "value": "x"}, {"system": MRN, "value": "p1"}]


def test_a_stay_follows_its_admission_transfer_discharge_and_their_cancellations(hospital):
    hospital.send(adt("A01", 1), adt("A02", 5, ward="ICU"))
    assert (hospital.stays(), hospital.timeline().patient.ward) == ([(1, math.inf)], "ICU")
    hospital.send(adt("A03", 9))
    assert hospital.stays() == [(1, 9)]
    hospital.send(adt("A13", 10), adt("A03", 9))
    assert hospital.stays() == [(1, math.inf)]
    hospital.send(adt("A03", 12))
    assert hospital.stays() == [(1, 12)]
    hospital.send(adt("A01", 20, "V2"), adt("A02", 21, "V2"), adt("A11", 22, "V2"))
    assert hospital.stays() == [(1, 12)]


def test_a_cancelled_transfer_is_the_only_one_to_go(hospital):
    first, second = adt("A02", 5, ward="ICU"), adt("A02", 8, ward="5C")
    of_first, of_second = (adt("A12", 9).replace("\rPV1", f"||||{dtm(hours)}\rPV1") for hours in (5, 8))
    for number, (messages, ward) in enumerate(
        [
            ([first, second, adt("A12", 9), adt("A12", 9)], "ICU"),
            ([first, second, of_first], "5C"),
            ([of_second, second], "3B"),
        ]
    ):
        hospital.send(*(message.replace("|p1", f"|n{number}") for message in (adt("A01", 1), *messages)))
        assert hospital.timeline(f"n{number}").patient.ward == ward, number


def test_a_cancellation_with_no_visit_number_takes_the_latest(hospital):
    hospital.send(
        *(adt(kind, hours, "") for kind, hours in (("A01", 1), ("A03", 2), ("A01", 3), ("A03", 4), ("A13", 5)))
    )
    assert hospital.stays() == [(1, 2), (3, math.inf)]


def test_an_update_corrects_facts_and_times_and_discharges_nobody(hospital):
    update = adt("A08", 6, ward="4A", f44=dtm(0), f45=dtm(5)).replace("||p1", "||p1||||19510302|F")
    hospital.send(adt("A01", 1), update)
    facts = hospital.timeline().patient
    assert (hospital.stays(), facts.sex, facts.age_years, facts.ward) == ([(0, math.inf)], "female", 75, "4A")


def test_a_merge_joins_both_records_and_a_correction_still_finds_its_result(each_hospital):
    merge = hl7("ADT^A40", 10, "MRG|p2")
    each_hospital.send(oru(8, obx(4.0)), oru(9, obx(6.1), patient="p2", order="S2"), merge, merge)
    assert each_hospital.results() == [4.0, 6.1]
    each_hospital.send(oru(9, obx(4.1, "C"), sent=11, order="S2"))
    assert each_hospital.results(patient="p2") == [4.0, 4.1]
    assert "Undo that merge" in each_hospital.refusal(hl7("ADT^A40", 12, "MRG|p2", patient="p3"))


def test_an_emergency_visit_that_ends_after_the_admission_does_not_end_the_stay(hospital):
    for patient, order in (("p1", 1), ("p2", -1)):
        hospital.send(*[stay(1, 6, id="ed", kind="EMER", patient=patient), stay(5, patient=patient)][::order])
        assert hospital.stays(patient) == [(1, math.inf)]
    hospital.send(stay(5, 30), stay(1, 6, id="ed", kind="EMER"))
    assert hospital.stays() == [(1, 30)]


def test_the_end_of_a_visit_that_was_only_registered_ends_no_stay(hospital):
    hospital.send(adt("A04", 1, "ED", f2="E"), adt("A01", 5), adt("A03", 6, "ED", f2="E"), adt("A03", 7, "X", f2="O"))
    assert hospital.stays() == [(5, math.inf)]


def test_an_outpatient_who_was_admitted_is_discharged(hospital):
    hospital.send(adt("A01", 1, f2="O"), adt("A03", 6, f2="O"))
    assert hospital.stays() == [(1, 6)]


def test_a_local_class_of_encounter_is_a_stay_only_if_it_says_so_or_is_mapped(hospital):
    assert "stay_classes" in hospital.send(stay(1, 2, **{"class": {"code": "5", "display": "Appointment"}}))
    hospital.map('stay_classes = ["4"]')
    hospital.send(stay(3, 4, id="e2", kind="4"), stay(5, 6, id="e3", kind="inpatient"))
    assert hospital.stays() == [(3, 4), (5, 6)]


def test_only_a_stay_that_has_finished_is_discharged(hospital):
    icu = {"partOf": {"reference": "Encounter/e1"}, "location": [{"location": {"display": "ICU"}}]}
    hospital.send(
        stay(1, period={"start": iso(1), "end": iso(9)}), stay(2, 3, id="icu", **icu), stay(4, 5, id="x", kind="AMB")
    )
    assert (hospital.stays(), hospital.timeline().patient.ward) == ([(1, math.inf)], "ICU")


def test_an_encounter_entered_in_error_never_was(hospital):
    hospital.send(stay(1, 9), stay(1, status="entered-in-error"))
    assert hospital.stays() == []


def test_the_sites_identifier_makes_both_interfaces_mean_one_patient(each_hospital):
    each_hospital.map(f'patient_identifier_system = "{MRN}"\npatient_assigning_authority = "HOSP"')
    assert "has not been received" in each_hospital.refusal(observation(8, 4.0, patient="f1"))
    each_hospital.send(PATIENT, oru(9, obx(4.1), patient="999^^^NHS~p1^^^HOSP&1.2.3&ISO^MR"))
    each_hospital.send(observation(10, 4.2, id="k2", subject={"identifier": {"system": MRN, "value": "p1"}}))
    assert each_hospital.replay() == ["stored"]
    assert each_hospital.results() == [4.0, 4.1, 4.2]
    assert "HOSP" in each_hospital.refusal(oru(9, obx(4.1), patient="999^^^NHS"))
    assert each_hospital.site.get("/fhir/RiskAssessment", patient="Patient/f1")["total"] == 1


def test_a_transaction_may_refer_to_its_own_entries(hospital):
    sent = bundle(observation(8, 4.0, subject={"reference": "urn:uuid:1"}), PATIENT, type="transaction")
    sent["entry"][1]["fullUrl"] = "urn:uuid:1"
    hospital.send(sent)
    assert hospital.results(patient="f1") == [4.0]
