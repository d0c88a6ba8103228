"""One event through several interfaces counts once, in any order, and any of them can change it."""

import math
import random
from itertools import permutations, product

import pytest

from tests.builders import at, encounter, given, lab, order
from tests.ingest import senders
from tests.ingest.senders import administration, dosage, observation, obx, oru, ras, rde, request
from wardcast.errors import InputError
from wardcast.record.events import Hold
from wardcast.services.context import SERVICE
from wardcast.services.records import entries, recording

DAILY = [(8, 25), (32, 25), (56, 25), (80, 25)]


def send(hospital, patient, interface, *items):
    """Events by `rest`, `csv` or `page`, or else messages."""
    app = hospital.site.app
    for item in items:
        if interface in ("fhir", "hl7v2"):
            hospital.send(item)
            continue
        hospital.site.hours += 1e-6
        events = {patient: [] if interface == "page" else recording.checked(app, [item])}
        recording.record(app, SERVICE, events, interface, True, interface)
        if interface == "page":
            entries.enter(app, SERVICE, patient, item)


def record_by(interface, patient, seed):
    """A seeded record as one interface would send it: for each event, its versions in their order."""
    chance, own = random.Random(seed), {"patient": patient}
    results = [(hours, round(chance.uniform(3.4, 5.9), 1)) for hours in (150, 198, 222, 238)]
    dose, is_corrected, stop = chance.choice([12.5, 25, 50]), chance.random() < 0.5, chance.choice([None, 230])
    raised = chance.choice([None, 200])
    last = dose * 2 if raised else dose
    charted = [(hours + 0.5, last if hours > 200 else dose) for hours in (104, 128, 224) if chance.random() < 0.8]
    renewed = chance.choice([[], [104 - 720], [104 - 720, 104 - 8760]])
    if interface == "fhir":
        events = [[observation(hours, value, f"{patient}-k{hours}", updated=hours, **own)] for hours, value in results]
        events[-1] += [observation(238, 4.0, f"{patient}-k238", updated=239, status="corrected", **own)] * is_corrected
        against = {"request": {"reference": "MedicationRequest/o1"}}
        events += [[administration(hours, size, f"{patient}-a{hours}", **own, **against)] for hours, size in charted]
        events += [[request(dosage(dose, start=start), id=f"o{start}", updated=start, **own)] for start in renewed]
        versions = [request(dosage(dose, start=104), updated=103, **own)]
        versions += [request(dosage(last, start=104), updated=199, **own)] * bool(raised)
        versions += [request(dosage(last, start=104), updated=230, status="stopped", **own)] * bool(stop)
        return [*events, versions, [senders.stay(105, **own)]]
    if interface == "hl7v2":
        events = [[oru(hours, obx(value), order=hours, **own)] for hours, value in results]
        events[-1] += [oru(238, obx(4.0, "C"), sent=239, order=238, **own)] * is_corrected
        events += [[ras(hours, size, **own)] for hours, size in charted]
        events += [[rde(start, dose=dose, start=start, **own).replace("|O1", f"|O{start}")] for start in renewed]
        versions = [rde(103, dose=dose, start=104, **own)] + [rde(199, "XO", last, start=104, **own)] * bool(raised)
        versions += [rde(230, "DC", None, **own)] * bool(stop)
        return [*events, versions, [senders.adt("A01", 105, ward="", **own)]]
    if interface == "page":
        # A person types a result as it stands, and no admission or old prescription.
        events = [[lab(hours, 4.0 if is_corrected and hours == 238 else value)] for hours, value in results]
        events += [[given(hours, size)] for hours, size in charted]
        return [*events, *[[]] * len(renewed), [] if raised or stop else [order(104, dose)], []]
    events = [[lab(hours, value, id=f"{interface}-k{hours}", updated_at=at(hours))] for hours, value in results]
    events[-1] += [lab(238, 4.0, id=f"{interface}-k238", status="corrected", updated_at=at(239))] * is_corrected
    events += [[given(hours, size)] for hours, size in charted]
    ends = dict(zip(renewed, [104, *renewed], strict=False)) if interface == "plain" else {}
    events += [[order(t, dose, id=f"{interface}{t}", end=at(ends[t]) if ends else None)] for t in renewed]
    versions = [order(104, dose, id=f"{interface}-1", updated_at=at(103))]
    versions += [order(200, last, id=f"{interface}-2", replaces=f"{interface}-1", updated_at=at(199))] * bool(raised)
    versions += [versions[-1].changed(end=at(230), updated_at=at(230))] * bool(stop)
    return [*events, versions, [encounter(105)]]


def senders_of(records, place, chance):
    """Only a message is taken for a renewal, so one brings each prescription that has an earlier one."""
    names = chance.sample([name for name in records if records[name][place]], chance.randint(1, 4))
    orders = [n for n, versions in enumerate(records["rest"]) if versions[0].kind == "order"]
    has_earlier = len(orders) > 1 and place in (orders[-1], *orders[:-2])
    return {*names, *([chance.choice(["fhir", "hl7v2"])] if has_earlier else [])}


def deliver(hospital, patient, interface, item):
    """A page refuses what is on record already, and a stop that comes before its order waits for it."""
    if interface == "hl7v2":
        hospital.site.hours += 1e-6
        code, text = hospital.ack(item)
        assert code == "AA" or "has not been received" in text
        return
    try:
        send(hospital, patient, interface, item)
    except entries.UnconfirmedError as question:
        if "second one" not in str(question):
            entries.enter(hospital.site.app, SERVICE, patient, item, confirmed=question.confirmation)
    except InputError as error:
        if interface != "page" or "already" not in str(error):
            raise


def answers(hospital, patient):
    forecast, base = hospital.site.forecast(patient, as_of=at(240).isoformat()), f"/v1/patients/{patient}"
    advice = hospital.site.get(f"{base}/dose-advice", as_of=at(240).isoformat())
    plan = hospital.site.get(f"{base}/plan", as_of=at(240).isoformat())
    actions = [action | {"order_ids": len(action["order_ids"])} for action in plan["actions"]]
    planned = plan["summary"], actions, (plan["forecast"] or {}).get("trajectory")
    flags = [(flag["code"], flag["severity"]) for flag in forecast["flags"]]
    record = hospital.results(patient=patient), hospital.doses(300, patient)
    return record, forecast["trajectory"], flags, advice, planned


@pytest.mark.parametrize("rounds", [8, pytest.param(150, marks=pytest.mark.soak)])
def test_any_mix_of_interfaces_in_any_order_with_repeats_gives_the_same_answers(hospital, monkeypatch, rounds):
    app, monitors = hospital.site.app, hospital.site.app.monitors
    for seed in range(rounds):
        chance, plain, mixed = random.Random(seed), f"plain{seed}", f"mixed{seed}"
        monkeypatch.setattr(app, "monitors", {})
        for versions in record_by("plain", plain, seed):
            send(hospital, plain, "rest", *versions)
        records = {name: record_by(name, mixed, seed) for name in ("rest", "csv", "page", "fhir", "hl7v2")}
        items = [
            (name, version)
            for place in range(len(records["rest"]))
            for name in sorted(senders_of(records, place, chance))
            for version in records[name][place]
        ]
        items += chance.choices(items, k=len(items) // 3)
        for interface, item in chance.sample(items, len(items)):
            deliver(hospital, mixed, interface, item)
        monkeypatch.setattr(app, "monitors", monitors)
        assert answers(hospital, mixed) == answers(hospital, plain), seed


def life_of_an_order(interface, patient, seed):
    """Its messages in their order: changes of dose, holds, releases and perhaps a stop."""
    chance, dosings, state = random.Random(seed), [25], "active"
    told = [("NW", "active", 7, dosings)]
    for sent in sorted(chance.sample(range(12, 200, 5), chance.randint(1, 4))):
        if state == "stopped":
            break
        control = chance.choice(["XO", "XO", "RL" if state == "on-hold" else "HD", "DC"])
        state = {"HD": "on-hold", "DC": "stopped"}.get(control, "active")
        dosings = chance.choice([[12.5], [25], [50], [50, 12.5]]) if control == "XO" else dosings
        told.append((control, state, sent, dosings))
    if interface == "hl7v2":
        return [
            rde(t, code, sum(doses) if code in ("NW", "XO") else None, patient=patient) for code, _, t, doses in told
        ]
    return [
        request(
            *(dosage(size, start=8 + 12 * n) for n, size in enumerate(doses)), updated=t, status=status, patient=patient
        )
        for _, status, t, doses in told
    ]


@pytest.mark.parametrize("rounds", [25, pytest.param(400, marks=pytest.mark.soak)])
@pytest.mark.parametrize("interface", ["fhir", "hl7v2"])
def test_an_orders_messages_give_the_same_doses_in_any_order(hospital, interface, rounds):
    hospital.site.app.monitors = {}
    for seed in range(rounds):
        chance, messages = random.Random(seed), life_of_an_order(interface, f"mixed{seed}", seed)
        hospital.send(*life_of_an_order(interface, f"plain{seed}", seed))
        for message in chance.sample([*messages, chance.choice(messages)], len(messages) + 1):
            deliver(hospital, None, interface, message)
        assert hospital.doses(300, f"mixed{seed}") == hospital.doses(300, f"plain{seed}"), seed


@pytest.mark.parametrize("placed", [7, 40, 41])
def test_an_order_was_placed_before_it_was_changed_whatever_the_stamps_say(hospital, placed):
    hospital.send(rde(40, "XO", 50), rde(placed), rde(42))
    assert hospital.doses() == [(8, 25), (32, 25), (56, 50), (80, 50)]


@pytest.mark.parametrize("sent", [None, 9000])
def test_a_change_with_no_usable_stamp_outlasts_the_order_that_it_overtook(hospital, sent):
    hospital.site.hours = 40
    hospital.send(rde(sent, "XO", 50), rde(7))
    assert hospital.doses() == [(8, 25), (32, 25), (56, 50), (80, 50)]


def test_a_number_that_is_used_again_is_not_put_before_its_old_stop(hospital):
    hospital.send(rde(7, "XO"), rde(20, "DC", None), rde(55, dose=50, start=56))
    assert hospital.doses() == [(8, 25), (56, 50), (80, 50)]


@pytest.mark.parametrize(
    ("messages", "record"),
    [
        ([ras(8), ras(8.5, 50, sent=9, f21="U"), ras(20, sent=20)], ([(8.5, 50), (20, 25)], [], [])),
        ([oru(8, obx(6.0), sent=9), oru(7.5, obx(4.0, "C"), sent=10)], ([], [4.0], [])),
        ([senders.adt("A01", 5), senders.adt("A03", 20), senders.adt("A13", 21)], ([], [], [(5, math.inf)])),
        ([senders.adt("A13", 9), senders.adt("A01", 5), senders.adt("A03", 20)], ([], [], [(5, 20)])),
        ([oru(8, obx(6.0), sent=9), oru(5, obx(6.0, "C"), sent=10)], ([], [6.0], [])),
        ([oru(8, obx(6.9)), oru(14, obx(5.0)), oru(14, obx(5.1, "C"), sent=15)], ([], [6.9, 5.1], [])),
        ([oru(8, obx(4.0)), oru(14, obx(6.9)), oru(8, obx(4.1, "C"), sent=15)], ([], [4.1, 6.9], [])),
        ([oru(8, obx(6.9)), oru(14, obx(5.0)), oru(14, obx(5.0, "D"), sent=15)], ([], [6.9], [])),
    ],
)
def test_a_revision_may_overtake_what_it_revises(hospital, messages, record):
    hospital.site.app.monitors = {}
    for number, arrival in enumerate(permutations(messages)):
        name = f"n{number}"
        hospital.send(*(message.replace("|p1", f"|{name}") for message in arrival * 2))
        assert (hospital.doses(patient=name), hospital.results(patient=name), hospital.stays(name)) == record, number


@pytest.mark.parametrize(("action", "left"), [("U", [(8, 50)]), ("D", [])])
def test_a_revision_that_has_met_its_original_takes_no_other_dose(hospital, action, left):
    hospital.send(ras(8, 50, sent=9, f21=action), ras(8), ras(4))
    assert hospital.doses() == [(4, 25), *left]


@pytest.mark.parametrize("messages", [(ras(8.5, 12.5, 9, f21="U"), ras(8)), (ras(8), ras(8.5, 12.5, 9, f21="U"))])
def test_a_corrected_dose_can_be_resent_after_its_order_has_changed(hospital, messages):
    hospital.send(rde(7), *messages, rde(40, "XO", 50), ras(8, sent=41))
    assert hospital.doses(40) == [(8.5, 12.5), (32, 25)]


def entered(hours, message):
    return message.replace("|O1", f"|O1|||||||{senders.dtm(hours)}")


@pytest.mark.parametrize(
    ("changes", "doses"),
    [
        ([entered(20, rde(45, "XO", 100)), entered(40, rde(41, "XO", 50))], [(32, 100), (56, 50), (80, 50)]),
        ([entered(20, rde(45, "XO", 100)), entered(40, rde(41, "DC", None))], [(32, 100)]),
        ([entered(20, rde(20, "XO", 100)), entered(7, rde(40, "XO", 50))], [(32, 100), (56, 50), (80, 50)]),
        ([entered(20, rde(20, "XO", 100)), entered(7.5, rde(40, "DC", None))], [(32, 100)]),
    ],
)
def test_an_orders_changes_go_by_their_times_of_entry_unless_those_are_the_orders_own(hospital, changes, doses):
    for number, arrival in enumerate(permutations(changes)):
        hospital.send(*(message.replace("|p1", f"|n{number}") for message in (entered(7, rde(7)), *arrival * 2)))
        assert hospital.doses(patient=f"n{number}") == [(8, 25), *doses], number


def on_days(days, start):
    return dosage(start=start, dayOfWeek=days, timeOfDay=["08:00:00"])


def test_orders_for_other_weekdays_are_neither_renewals_nor_copies(hospital):
    hospital.send(request(on_days(["mon"], 8 - 336)), request(on_days(["tue", "thu"], 7), id="o2"))
    hospital.send(request(on_days(["wed"], 8), id="o3"))
    hospital.site.send("p1", order(7, every_hours=None, times_of_day=["08:00"], days_of_week=["fri", "sat"]))
    assert hospital.doses(130) == [(hours, 25) for hours in range(8, 130, 24)]


def test_what_a_patient_reports_renews_no_prescription(hospital):
    told = {"status": "active", "medicationCodeableConcept": {"text": "spironolactone"}}
    report = senders.resource("MedicationStatement", "s1", 7, "p1", told | {"dosage": [dosage(12.5, start=-232)]})
    hospital.send(request(dosage(start=8 - 7200)), report)
    assert hospital.doses() == DAILY


def test_a_renewal_is_found_across_one_that_was_entered_in_error(hospital):
    wrong = request(dosage(start=8 - 720), id="o2")
    hospital.send(wrong, request(id="o3"), wrong | {"status": "entered-in-error"}, request(dosage(start=8 - 1440)))
    assert hospital.doses() == DAILY


def test_an_order_that_is_corrected_to_another_drug_has_renewed_nothing(hospital):
    hospital.send(request(dosage(start=8 - 2400)), request(id="o2", updated=5))
    hospital.send(request(dosage(40), id="o2", updated=6, drug="furosemide"))
    assert sorted(hospital.doses(20)) == [(8, 25), (8, 40)]


def test_the_resend_of_a_version_that_added_a_dosage_changes_nothing(hospital):
    added = request(dosage(), dosage(12.5, start=20), updated=40)
    hospital.send(request(updated=7), added, added)
    assert hospital.doses(60) == [(8, 25), (32, 25), (44, 12.5), (56, 25)]
    hospital.send(request(updated=50), request(updated=20), added)
    assert hospital.doses(70) == [(8, 25), (32, 25), (44, 12.5), (56, 25)]


def test_an_earlier_state_by_rest_does_not_undo_a_messages_change(hospital):
    hospital.send(request(dosage(50), updated=40))
    hospital.site.send("p1", order(8, id="O1", updated_at=at(7)))
    assert hospital.doses() == [(8, 25), (32, 25), (56, 50), (80, 50)]


def test_a_renewal_ends_an_order_whose_changes_come_after_it(hospital):
    renewal = rde(400, dose=50, start=416).replace("|O1", "|O2")
    for number, arrival in enumerate(permutations([rde(7), rde(40, "XO", 50), renewal])):
        hospital.send(*(message.replace("|p1", f"|p{number}") for message in arrival))
        assert hospital.doses(450, f"p{number}") == [*DAILY[:2], *((hours, 50) for hours in range(56, 450, 24))]


def test_the_rest_sender_of_a_renewal_can_stop_it_without_bringing_back_the_old_order(hospital):
    hospital.send(request(dosage(start=8 - 2400)))
    for end, doses in ((None, DAILY), (at(40), DAILY[:2])):
        [item] = hospital.site.send("p1", order(8, id="new", end=end)).items
        assert (item.outcome, item.note, hospital.doses()) == ("stored", None, doses)


def test_a_merge_finds_a_renewal_under_the_other_id(hospital):
    hospital.send(request(dosage(start=8 - 2400)), request(id="o2", patient="p2"))
    hospital.api.post("/v1/patients/p2/merge", json={"into": "p1"}).raise_for_status()
    assert hospital.doses() == DAILY


def test_the_spelling_of_an_id_means_nothing(hospital):
    others = [order(8, 20, "furosemide", id=f"hl7:O1{ending}") for ending in ("~2", "~3", "=copy")]
    hospital.site.send("p1", *others)
    hospital.send(rde(7), rde(20, "XO", 50), rde(40, "DC", None))
    assert sorted(hospital.doses(60)) == sorted([(8, 25), (32, 50), *[(8, 20), (32, 20), (56, 20)] * 3])


def test_each_interface_can_stop_an_order_that_came_first_by_another(hospital):
    hospital.site.app.monitors = {}
    for first, second in permutations(["rest", "fhir", "hl7v2"], 2):
        name = first + second
        begun = {"rest": order(8, id="O1"), "fhir": request(updated=7, patient=name), "hl7v2": rde(7, patient=name)}
        stops = {"rest": order(8, id="O1", end=at(40)), "hl7v2": rde(40, "DC", None, patient=name)}
        stops["fhir"] = request(updated=40, status="stopped", patient=name)
        for interface in (first, second):
            send(hospital, name, interface, begun[interface])
        assert hospital.doses(patient=name) == DAILY
        send(hospital, name, second, stops[second])
        for interface in (first, second):
            send(hospital, name, interface, begun[interface])
        assert hospital.doses(patient=name) == DAILY[:2], name


@pytest.mark.parametrize("state", ["stopped", "held", "void", "corrected"])
def test_a_later_state_through_one_interface_outlasts_the_first_through_the_others(hospital, state):
    hospital.site.app.monitors = {}
    hold = (Hold(start=at(40)),)
    fields = {"stopped": {"end": at(40)}, "held": {"holds": hold}, "void": {"status": "withdrawn"}}.get(state, {})
    status = {"stopped": "stopped", "held": "on-hold", "void": "entered-in-error"}.get(state, "active")
    for number, (arrival, teller) in enumerate(product(permutations(["rest", "fhir", "hl7v2"]), ["rest", "fhir"])):
        name = f"p{number}"
        items = {
            "rest": [order(8, id="O1"), lab(8, 6.1, id="L1")],
            "hl7v2": [rde(7, patient=name), oru(8, obx(6.1), patient=name)],
        }
        items["fhir"] = [request(updated=7, patient=name), observation(8, 6.1, patient=name)]
        later = {"rest": [order(8, id="O1").changed(**fields), lab(8, 4.1, id="L1", status="corrected")]}
        later["fhir"] = [
            request(updated=40, status=status, patient=name),
            observation(8, 4.1, status="corrected", patient=name),
        ]
        items[teller] = later[teller]
        for interface in arrival * 2:
            send(hospital, name, interface, *items[interface])
        expected = {"void": [], "corrected": DAILY}.get(state, DAILY[:2])
        assert (hospital.doses(patient=name), hospital.results(patient=name)) == (expected, [4.1]), (arrival, teller)


def test_a_receipt_names_the_original_and_a_copy_can_withdraw_it(hospital):
    hospital.send(observation(8, 6.1))
    [item] = hospital.site.send("p1", lab(8, 6.1, id="L1")).items
    assert (item.outcome, item.duplicates) == ("unchanged", "Observation/k1")
    assert [event["id"] for event in hospital.site.get("/v1/patients/p1/events")["items"]] == ["Observation/k1"]
    hospital.api.delete("/v1/patients/p1/events/lab/L1").raise_for_status()
    assert hospital.results() == []


def test_two_events_of_one_interface_stay_two(hospital):
    hospital.send(request(updated=7), observation(8, 6.1))
    hospital.site.send("p1", order(8, id="A"), order(8, id="B"), lab(8, 6.1, id="A"), lab(8, 6.1, id="B"))
    assert (hospital.doses(9), hospital.results()) == ([(8, 25), (8, 25)], [6.1, 6.1])


def test_tablets_and_their_total_are_one_dose_in_any_order(hospital):
    for number, arrival in enumerate(permutations(range(3))):
        name = f"p{number}"
        items = [("rest", given(8, 50, id="A")), *(("fhir", administration(8, id=id, patient=name)) for id in "ab")]
        for interface, item in (items[place] for place in arrival):
            send(hospital, name, interface, item)
        assert sum(amount for _, amount in hospital.doses(patient=name)) == 50
        hospital.send(administration(8, id="b", status="entered-in-error", patient=name))
        assert sum(amount for _, amount in hospital.doses(patient=name)) == 25


def test_the_laboratorys_report_takes_the_place_of_a_typed_entry(hospital):
    hospital.site.hours = 9
    send(hospital, "p1", "page", lab(8.1, 6.1), order(8.5), given(8.6))
    hospital.send(oru(8, obx(6.1)), rde(7), ras(8.5))
    assert [result.time for result in hospital.timeline().results("potassium")] == [at(8).timestamp()]
    assert len(hospital.doses()) == len(DAILY)


def test_a_withdrawn_entry_does_not_swallow_the_feeds_result(hospital):
    hospital.site.hours = 9
    send(hospital, "p1", "page", lab(8, 6.1))
    [event] = hospital.site.get("/v1/patients/p1/events")["items"]
    recording.withdraw(hospital.site.app, SERVICE, "p1", "lab", event["id"], "page", "page")
    hospital.send(oru(8, obx(6.1)))
    assert hospital.results() == [6.1]


def test_a_merge_counts_once_what_each_id_got_by_another_interface_until_it_is_undone(hospital):
    hospital.send(rde(7), oru(8, obx(6.1)), request(updated=7, patient="p2"), observation(8, 6.1, patient="p2"))
    hospital.api.post("/v1/patients/p2/merge", json={"into": "p1"}).raise_for_status()
    assert (hospital.doses(), hospital.results()) == (DAILY, [6.1])
    hospital.api.delete("/v1/patients/p2/merge").raise_for_status()
    assert [(hospital.doses(patient=name), hospital.results(patient=name)) for name in ("p1", "p2")] == [
        (DAILY, [6.1])
    ] * 2


def test_renewals_that_all_stay_active_are_one_prescription(hospital):
    hospital.site.app.monitors = {}
    for number, years in enumerate([(3, 2, 1, 0), (0, 1, 2, 3), (1, 3, 0, 2), (2, 0, 3, 1)]):
        hospital.send(*(request(dosage(start=8 - 8760 * back), id=f"o{back}", patient=number) for back in years))
        timeline = hospital.timeline(str(number))
        doses = timeline.doses(timeline.record.drugs, at(8 - 3 * 8760).timestamp(), at(9).timestamp())
        assert len(doses) == 3 * 365 + 1


def test_a_short_course_on_top_of_a_lasting_order_is_no_renewal(hospital):
    short = dosage(frequency=1, period=1, periodUnit="d", count=1)
    hospital.send(request(dosage(start=8 - 2400)), request(short, id="o2"))
    assert hospital.doses(40) == [(8, 25), (8, 25), (32, 25)]


def test_a_stop_that_overtakes_its_order_takes_effect_when_the_order_comes(hospital):
    assert "has not been received" in hospital.refusal(rde(40, "DC", None).replace("DC|O1", "DC||F1"))
    hospital.send(rde(7).replace("NW|O1", "NW|O1|F1"))
    hospital.ack(rde(40, "DC", None, patient="p2") + rde(7, patient="p2"))
    assert [hospital.doses(patient=name) for name in ("p1", "p2")] == [DAILY[:2]] * 2
    assert hospital.site.get("/v1/messages")["items"] == []


def test_an_order_stamped_a_year_ahead_can_be_stopped(hospital):
    hospital.send(rde(9000), rde(40, "DC", None), rde(9000))
    hospital.send(request(updated=9000, patient="p2"), request(updated=40, status="stopped", patient="p2"))
    ahead = order(8, id="O1", updated_at=at(9000))
    hospital.site.send("p3", ahead, order(8, id="O1", end=at(40), updated_at=at(40)), ahead)
    assert [hospital.doses(patient=name) for name in ("p1", "p2", "p3")] == [DAILY[:2]] * 3


def test_a_senders_stamp_is_stored_as_it_was_sent(hospital):
    hospital.send(oru(8, obx(6.1)), oru(8, obx(4.1, "C")), oru(8, obx(4.4, "C")))
    versions = hospital.site.get("/v1/patients/p1/events", all_versions=True)["items"]
    assert len({version["event"]["updated_at"] for version in versions}) == 1
    assert [version["current"] for version in versions] == [False, False, True]
