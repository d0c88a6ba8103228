"""Feeds that share ids, cross each other, or say one thing in two ways."""

from datetime import UTC
from itertools import permutations

import pytest

from tests.builders import order
from tests.ingest.senders import (
    HER,
    HIM,
    LOINC,
    adt,
    concept,
    dosage,
    dtm,
    hl7,
    iso,
    observation,
    obx,
    oru,
    ras,
    rde,
    request,
    segment,
)
from tests.ingest.test_instructions import first_week, orders_for
from wardcast.ingest.hemolysis import says_hemolysed
from wardcast.ingest.specimens import is_not_blood

K, TABLET = "K^Potassium", "spironolactone 25 mg tablet"


@pytest.fixture
def feed(hospital):
    """With no monitor, for tests that only read the record."""
    hospital.site.app.monitors = {}
    return hospital


def obr(number="", **fields):
    return segment("OBR", f3=number, f7=dtm(8), **fields)


def test_serum_and_urine_of_one_accession_stay_apart_through_resends_and_corrections(feed):
    serum, urine = [obr("A", f15="SER"), obx(6.8, code=K)], [obr("A", f15="UR"), obx(15, code=K)]
    for name, parts in (("a", [serum + urine]), ("b", [urine + serum]), ("c", [serum, urine])):
        feed.send(*(hl7("ORU^R01", sent, *part, patient=name) for sent in (9, 10) for part in parts))
        feed.send(oru(8, obx(16, "C", code=K), sent=11, order="A", f15="UR", patient=name))
        assert feed.results(patient=name) == [6.8]
        feed.send(oru(8, obx(4.1, "C", code=K), sent=12, order="A", f15="SER", patient=name))
        assert feed.results(patient=name) == [4.1]


def test_two_laboratories_results_of_one_number_and_time_both_count_once(feed):
    feed.send(*[oru(8, obx(6.8), order="1^A"), oru(8, obx(4.0), order="1^B")] * 2)
    feed.send(oru(8, obx(4.1, "C"), order="1^B", sent=9))
    assert sorted(feed.results()) == [4.1, 6.8]
    assert feed.site.get("/v1/patients/p1/events")["items"][0]["event"]["id"].startswith("hl7:1:2823-3::")


@pytest.mark.parametrize("number", ["", "A"])
def test_two_orders_of_a_message_keep_their_values_and_a_correction_of_either_is_flagged(hospital, number):
    hospital.send(*(hl7("ORU^R01", sent, obr(number), obx(6.8), obr(number), obx(4.0)) for sent in (9, 10)))
    assert "one of several" in hospital.refusal(oru(8, obx(4.1, "C"), order=number, sent=11))
    assert (sorted(hospital.results()), "record_incomplete" in hospital.flags()) == ([4.0, 6.8], True)


def test_a_result_with_no_number_is_revised_only_by_its_sender(feed):
    feed.send(oru(8, obx(6.8, "P"), order=""), oru(8, obx(4.0), order="", sent=9).replace("|LAB|", "|POC|"))
    feed.send(oru(8, obx(6.7), order="", sent=10))
    assert sorted(feed.results()) == [4.0, 6.7]


def test_doses_of_one_number_in_two_namespaces_both_count_once(feed):
    def given(namespace, dose, **fields):
        return ras(8, dose, **fields).replace("|O1", f"|100^{namespace}")

    feed.send(*[given("CPOE", 25), given("PHARM", 50)] * 2, given("PHARM", 75, sent=9, f21="U"))
    assert sum(amount for _, amount in feed.doses()) == 100


@pytest.mark.parametrize(
    ("first", "second", "hours"), [("P", obx(4.0), 30), ("F", obx(4.0, "C"), 8), ("F", obx("", "D"), 8)]
)
def test_another_sample_of_an_order_replaces_no_result(feed, first, second, hours):
    feed.send(oru(38, obx(6.9, first)), oru(hours, second, sent=39))
    assert feed.results()[-1] == 6.9


@pytest.mark.parametrize(("value", "hours"), [(4.0, 30), (6.9, 8)])
def test_a_correction_may_change_the_time(feed, value, hours):
    feed.send(oru(38, obx(6.9)), oru(hours, obx(value, "C"), sent=39))
    assert feed.results() == [value]


def test_a_correction_back_to_an_earlier_value_is_flagged_until_it_has_its_own_time(hospital):
    for sent, (value, status) in enumerate([(5.0, "F"), (6.5, "C"), (4.5, "C"), (4.5, "C")], 231):
        hospital.send(oru(230, obx(value, status), sent=sent))
    hospital.send(oru(230, obx(6.5, "C"), sent=232))
    assert "OBR-22" in hospital.refusal(oru(230, obx(6.5, "C"), sent=236))
    assert "record_incomplete" in hospital.flags()
    hospital.send(oru(230, obx(6.5, "C"), sent=237, f22=dtm(236)))
    assert (hospital.results(), "record_incomplete" in hospital.flags()) == ([6.5], False)


def test_a_reorder_that_overtakes_the_stop_runs_once(feed):
    def messages(name):
        first, again = {"patient": name}, {"id": "o2", "patient": name}
        return {
            "a": rde(8, **first),
            "b": rde(14, "DC", None, **first),
            "c": rde(15, start=15, **first).replace("|O1", "|O2"),
            "x": request(updated=8, **first),
            "y": request(updated=14, status="stopped", **first),
            "z": request(dosage(start=15), updated=15, **again),
        }

    mixes = ["".join(each) for each in permutations("abcxyz") if each.index("a") < each.index("b")]
    for mix in ["azb", "zab", "xcy", "cxy", "azbcxy", "xcyzab", "zabcxy", "cxzyab", *mixes[3::33]]:
        feed.send(*map(messages(mix).get, mix))
        assert feed.doses(50, mix) == [(8, 25), (15, 25), (39, 25)], mix
    feed.site.send("p1", order(8, id="r"))
    feed.send(messages("p1")["z"])
    feed.site.send("p1", order(8, id="r", end=iso(14)))
    assert feed.doses(50) == [(8, 25), (15, 25), (39, 25)]


def test_a_refused_row_is_kept_and_shown_until_it_is_mended(hospital, command, tmp_path):
    def load(unit):
        rows = [
            f"p1,{iso(230)},lab,potassium,4.0,mmol/L",
            f"p1,{iso(238)},lab,potassium,6.9,{unit}",
            "p2,,lab,amylase,,",
        ]
        (file := tmp_path / "events.csv").write_text("\n".join(["patient_id,time,kind,code,value,unit", *rows]))
        assert command("import", file).exit_code == 1
        return [gap.name for gap in hospital.timeline().record.gaps]

    assert load("mmol") == load("mmol") == ["potassium"]
    [kept] = hospital.site.get("/v1/messages")["items"]
    assert (kept["door"], kept["patient_ids"], hospital.replay()) == ("csv", ["p1"], ["refused"])
    assert "record_incomplete" in hospital.flags()
    assert (load("mmol/L"), hospital.results()) == ([], [4.0, 6.9])


def test_a_kept_row_is_taken_in_by_a_replay_once_it_can_be_read(hospital, command, tmp_path):
    (file := tmp_path / "events.csv").write_text(
        f"patient_id,time,kind,code,value,unit\np1,{iso(238)[:16]},lab,potassium,6.9,mmol/L"
    )
    assert command("import", file).exit_code == 1
    hospital.site.set(timezone=UTC)
    assert (hospital.replay(), hospital.results(), hospital.timeline().record.gaps) == (["stored"], [6.9], [])


def test_another_birth_date_with_no_authority_waits_for_an_update_of_the_patient(hospital):
    hospital.send(oru(238, obx(6.8), patient=f"p1^^^NORTH{HER}"))
    assert "another birth date" in hospital.refusal(oru(239, obx(4.0), order="S2", patient=f"p1{HIM}"))
    assert (hospital.results(), hospital.timeline().patient.sex) == ([6.8], "female")
    assert {"record_incomplete", "hyperkalemia_measured"} <= hospital.flags()
    hospital.send(adt("A08", 239.5, patient=f"p1{HIM}"))
    assert hospital.replay() == ["stored"]
    hospital.send(oru(239.7, obx(4.1), order="S3", patient=f"p1{HER}"))
    assert hospital.results() == [6.8, 4.0, 4.1]


def test_any_known_number_of_a_list_finds_the_patient_but_an_accounts_does_not(feed):
    feed.send(oru(8, obx(4.0), patient="old^^^H^MR~9^^^NHS^NH"), oru(9, obx(6.8), patient="9^^^NHS^NH~old^^^H^MR"))
    feed.send(oru(10, obx(5.0), patient="x^^^LAB~old^^^H^AN"))
    feed.send(hl7("ADT^A40", 11, "MRG|E1^^^EPI^PI~old^^^H^MR", patient="p1^^^H^MR"))
    assert feed.results() == [4.0, 6.8]


@pytest.mark.parametrize(
    ("text", "daily", "is_unsure"),
    [
        ("1 tablet twice daily for a total of 40 mEq daily", 40, True),
        ("1 tablet twice daily (total 40 mEq daily)", 40, True),
        ("1 tablet twice daily (40 mEq/day)", 40, True),
        ("Total daily dose 40 mEq: 1 tablet twice daily", 40, True),
        ("a total of 40 mEq daily in 2 divided doses", 40, False),
        ("1 tablet once or twice a day", 40, True),
        ("1 tablet daily with breakfast or dinner", 20, True),
        ("1 tablet in the morning or 1 tablet at night", 20, True),
        ("1 tablet by mouth or IV daily with or without food", 20, False),
        *((text, 30, False) for text in ("1-0-1/2", "1-0-½", "1-1/2-0", "½-0-1", "0-0-1½", "1-1/2 tablets daily")),
    ],
)
def test_totals_alternatives_and_half_tablets_give_the_days_dose(text, daily, is_unsure):
    orders = orders_for(text)
    assert (sum(amount for _, amount in first_week(orders)), bool(orders[0].unsure)) == (7 * daily, is_unsure)


def test_fields_and_remarks_that_disagree_make_an_order_unsure_and_harmless_ones_do_not(feed):
    def by_fhir(repeat=None, **fields):
        own = dosage(frequency=1, period=1, periodUnit="d", **repeat or {}) | fields
        return lambda name: request(own, drug=TABLET, patient=name)

    def by_hl7(note="", **timing):
        return lambda name: rde(7, drug=f"^{TABLET}", patient=name, **timing).replace("TQ1", f"NTE|1||{note}\rTQ1")

    days = {"low": {"value": 3, "unit": "d"}, "high": {"value": 5, "unit": "d"}}
    unsure = [
        by_fhir(additionalInstruction=[{"text": "only on Mon, Wed, Fri"}]),
        by_fhir(text="25 mg daily", patientInstruction="Take for 3 days then stop"),
        by_fhir({"boundsRange": days}),
        by_fhir({"count": 1, "countMax": 3}),
        by_fhir(text="Take 2 tablets daily"),
        by_fhir(asNeededBoolean=True, text="25 mg daily, may take 1 extra as needed"),
        *(
            by_hl7("Give only Mon Wed Fri"),
            by_hl7("Hold if K > 5"),
            by_hl7(f2=2),
            by_hl7(f2="50^mg"),
            by_hl7(f10="if K < 5.0"),
        ),
        *map(by_hl7, ["Take 2 tablets", "Dose increased to 50 mg", "Withhold until review", "Do not give until seen"]),
    ]
    sure = [
        *map(by_hl7, ["Monitor BP twice daily", "Don't stop taking this medicine", "Give 25 mg"]),
        by_fhir(additionalInstruction=[{"text": "with food"}, concept("sct", "1", "May cause dizziness")]),
        by_fhir(text="25 mg daily", patientInstruction="Take 1 tablet every morning with water"),
        by_fhir(asNeededBoolean=True, text="25 mg daily as needed"),
        *map(by_hl7, ["Verified by RPh 01/02/2027", "Do not use salt substitutes", "Take with 8 oz of water"]),
        *(by_hl7("Give with food. Do not stop abruptly"), by_hl7(f2=1), by_hl7(f2=25), by_hl7(f2="1^tablet")),
    ]
    for number, message in enumerate([*unsure, *sure]):
        feed.send(message(str(number)))
        assert bool(feed.timeline(str(number)).record.orders[0].unsure) == (message in unsure), number
    assert [len(feed.doses(200, name)) for name in "23"] == [5, 3]


@pytest.mark.parametrize(("pause", "control", "dose"), [("DC", "RE", 25), ("HD", "RE", 25), ("HD", "XO", 50)])
def test_only_a_release_starts_an_order_again(feed, pause, control, dose):
    for name, step in (("in", 1), ("out", -1)):
        later = [rde(20, pause, None, patient=name), rde(30, control, dose, patient=name)]
        feed.send(rde(7, patient=name), *later[::step])
        assert feed.doses(patient=name) == [(8, 25)]
    if pause == "HD":
        feed.send(rde(60, "RL", None, patient="in"))
        assert feed.doses(patient="in") == [(8, 25), (80, dose)]


def test_words_that_name_blood_too_leave_it_to_the_code(feed):
    assert [is_not_blood([words]) for words in ("Whole blood (fluid)", "Urine, blood stained")] == [False, True]
    feed.send(oru(8, obx(6.8, code=K), f4="FE^Serum and urine electrolytes"))
    assert feed.results() == [6.8]


def test_a_result_that_an_adt_message_quotes_is_no_new_sample(hospital):
    hospital.send(oru(8, obx(4.4)), oru(20, obx(6.1), order="S2"), adt("A08", 21) + obx(4.4, f14=dtm(21)))
    assert (hospital.results(), "record_incomplete" in hospital.flags()) == ([4.4, 6.1], False)


@pytest.mark.parametrize(("placer", "pending"), [("P2", []), ("P1", [obx("", "I", code="10839-9^Troponin I^LN")])])
def test_cancelling_an_added_test_leaves_the_samples_other_results(feed, placer, pending):
    feed.send(oru(8, obx(6.8), order="ACC", f2="P1"), oru(8, *pending, order="ACC", f2=placer, f25="X", sent=9))
    assert feed.results() == [6.8]


def test_cancelling_one_named_test_or_a_test_of_the_same_report_leaves_the_potassium(feed):
    feed.send(oru(8, obx(6.8), order="A"), oru(8, order="A", f4="19123-9^Magnesium^LN", f25="X", sent=9))
    feed.send(hl7("ORU^R01", 9, obr("A"), obx(6.8), obr("A", f4="TROP", f25="X"), patient="p2"))
    assert feed.results() == feed.results(patient="p2") == [6.8]


def test_a_refused_order_row_is_mended_by_its_drug_and_start(hospital, command, tmp_path):
    for hours, gaps in (("daily", 1), ("24", 0)):
        row = f"p1,{iso(230)},order,spironolactone,25,mg,{hours}"
        (file := tmp_path / "events.csv").write_text(f"patient_id,time,kind,code,value,unit,every_hours\n{row}")
        command("import", file)
        assert len(hospital.timeline().record.gaps) == gaps


def test_a_withdrawal_with_no_value_finds_its_result_at_another_time_of_that_day(feed):
    feed.send(oru(8, obx(6.6, f14=dtm(10)), sent=11), oru(8, obx("", "W"), sent=12))
    assert feed.results() == []


def test_a_queue_that_is_sent_again_raises_no_flag(hospital):
    hospital.send(*(oru(230, obx(value), sent=sent) for sent, value in enumerate([6.1, 4.2, 6.1, 4.2], 231)))
    assert (hospital.results(), "record_incomplete" in hospital.flags()) == ([4.2], False)


def test_an_unidentified_patient_may_get_their_birth_date_from_any_message(feed):
    feed.send(adt("A04", 7, patient="p1||||19000101|U"), oru(8, obx(6.9), patient=f"p1{HIM}"))
    assert feed.results() == [6.9]


def test_a_correction_or_cancellation_reaches_a_result_by_either_number(feed):
    placer, both = {"order": "", "f2": "P1"}, {"order": "F9", "f2": "P1"}
    for name, first, second in (("a", placer, both), ("b", both, placer)):
        original = oru(8, obx(6.6), patient=name, **first)
        feed.send(original, *[oru(8, obx(4.2, "C"), sent=9, patient=name, **second)] * 2, original)
        assert feed.results(patient=name) == [4.2]
    feed.send(oru(8, obx(6.6), **placer), oru(8, obx("", "I"), sent=9, f25="X", **both))
    assert feed.results() == []


def test_a_panels_result_is_found_in_another_place(feed):
    def panel(status, *values):
        parts = [{"code": concept(LOINC, code), "valueQuantity": {"value": n, "unit": "mmol/L"}} for code, n in values]
        return observation(8, None, loinc="24326-1", status=status, component=parts)

    feed.send(panel("preliminary", ("2951-2", 140), ("2823-3", 6.8)), panel("final", ("2823-3", 4.2)))
    feed.send(panel("final", ("1963-8", 24), ("2823-3", 4.2), ("2951-2", 140)))
    assert [feed.results(name) for name in ("potassium", "sodium", "bicarbonate")] == [[4.2], [140], [24]]


def test_punctuation_tells_whether_a_sample_is_hemolysed():
    said = ["Sample not suitable, haemolysed", "No clot, hemolyzed", "Hemolysis - moderate", "Hemolysis index 2+"]
    said += ["Result not reliable, hemolysis", "No lipemia, hemolysis 2+", "Hemolysis index 450, may be elevated"]
    denied = [
        "Hemolysis index <15",
        "HIL: Hemolysis -, Icterus -, Lipemia -",
        "Hemolysis (-)",
        "Negative for lipemia, hemolysis",
    ]
    denied += ["No icterus, hemolysis or lipemia", "No clots, icterus, lipemia or hemolysis", "Hemolysis index: 5"]
    denied += ["No interference (hemolysis, icterus, lipemia) detected", "Previous sample was unsuitable (haemolysed)"]
    assert [text for text in said + denied if says_hemolysed([text])] == said


def test_an_order_for_no_dose_can_be_counted_and_compared(feed):
    feed.site.send("p1", order(8, 0))
    feed.send(rde(7, dose=0), rde(7, dose=0, f14=2, patient="p2"))
    assert feed.doses() == []
