"""Seeded damage to good messages never gives a 500, a hang, half a transaction or a lost critical result."""

import copy
import json
import random
import re
import time

import pytest
from sqlalchemy import func, select

from tests.builders import lab
from tests.ingest import senders
from wardcast.storage.tables import event_versions, patients

LONGEST_CPU_SECONDS = 5
ROUNDS = [60, pytest.param(1500, marks=pytest.mark.soak)]
TEXTS = [
    *(
        "",
        " ",
        "\x00",
        "\ud800",
        "�",
        "x" * 5000,
        "-1",
        "0",
        "1e999",
        "NaN",
        "9" * 400,
        "1,5",
        ">",
        "#m",
        "Patient/",
        "p2",
    ),
    *("0001-01-01", "9999-12-31", "2026-02-30", "2026-03-02", "2026-03-02T08:00", "2026-03-02T08:00:00+23:59"),
    *(
        "00010101",
        "99991231235959-2359",
        "20260302",
        "202603020800",
        "202603021000+0000",
        "Q0H",
        "Q999L",
        "PRN",
        "once",
    ),
    *("entered-in-error", "corrected", "stopped", "on-hold", "Bundle", "Medication/m", "mL", "tablet", "potassium"),
    *(
        "W",
        "C",
        "U",
        "X",
        "D",
        "DC",
        "HD",
        "XO",
        "S",
        "^",
        "~",
        "&",
        "\\",
        "\\X00\\",
        '""',
        "|",
        "\r",
        "1^a",
        "KCl 0 mg/0 mL",
    ),
]
VALUES = [*TEXTS, None, True, 0, -1, 1, 2, 1e-300, 4999, 1e11, 1e308, 10**40, [], {}, [None], [[]], [{}], {"value": 1}]


def resources():
    ratio = {"numerator": {"value": 25, "unit": "mg"}, "denominator": {"value": 1}}
    ingredient = {"itemCodeableConcept": senders.concept(senders.RXNORM, "9997"), "strength": ratio}
    timing = {"frequency": 1, "period": 2, "periodUnit": "d", "count": 3, "timeOfDay": ["08:00:00"]}
    dosages = [
        senders.dosage(1, "tablet", **timing) | {"sequence": 1},
        senders.dosage(start=None, dayOfWeek=["mon"]) | {"sequence": 2},
    ]
    infusion = {"effectivePeriod": {"start": senders.iso(9), "end": senders.iso(10)}, "effectiveDateTime": None}
    return [
        {
            "resourceType": "Patient",
            "id": "p1",
            "gender": "male",
            "birthDate": "1951-03-02",
            "deceasedBoolean": False,
            "link": [{"type": "seealso", "other": {"reference": "Patient/p2"}}],
            "identifier": [{"value": "1"}],
        },
        {"resourceType": "Medication", "id": "m", "ingredient": [ingredient]},
        {"resourceType": "Specimen", "id": "s", "subject": {"reference": "Patient/p1"}, "type": {"text": "serum"}},
        senders.stay(1, 300, location=[{"location": {"display": "3B"}, "period": {"start": senders.iso(2)}}]),
        senders.observation(238, 5.6, updated=239, issued=senders.iso(239), specimen={"reference": "Specimen/s"}),
        senders.resource(
            "Condition", "c", 8, "p1", {"code": {"text": "Heart failure"}, "clinicalStatus": {"text": "active"}}
        ),
        senders.resource(
            "Procedure", "d", 8, "p1", {"code": {"text": "Dialysis"}, "performedPeriod": {"start": senders.iso(8)}}
        ),
        senders.resource(
            "DiagnosticReport",
            "r",
            9,
            "p1",
            {"contained": [senders.observation(9, 4.4)], "result": [{"reference": "#k1"}]},
        ),
        senders.observation(8, 70, id="w", loinc="29463-7", unit="kg"),
        senders.request(
            *dosages,
            drug=None,
            updated=7,
            reasonCode=[{"text": "CHF"}],
            medicationReference={"reference": "Medication/m"},
        ),
        senders.administration(9, drug="KCl", dosage={"rateQuantity": {"value": 10, "unit": "mEq/h"}}, **infusion),
    ]


MESSAGES = [
    senders.oru(
        8, senders.obx(5.6), "NTE|1||hemolysed", senders.obx(1, code="2160-0^^LN", unit="mg/dL"), "SPM|1|||SER"
    ),
    senders.rde(7, f4="0800", f6="3^d", f14=3) + "RXC|A|^KCl|20|mEq",
    senders.rde(20, "XO", 50),
    senders.ras(8, f21="U"),
    *(senders.adt(trigger, 5, f44=senders.dtm(4)) for trigger in ("A01", "A03", "A08", "A11")),
    senders.hl7("ADT^A40", 9, "MRG|p2"),
    senders.hl7(
        "ADT^A08",
        9,
        "DG1|1||I50.9^Heart failure^I10",
        f"PR1|1||90935^^C4||{senders.dtm(8)}||240",
        patient="p1^^^A||||19510302|F",
    ),
    senders.hl7("OUL^R22", 9, "SPM|1|||SER", f"OBR|1||S1||||{senders.dtm(8)}", senders.obx("5.6 mmol/L", unit="")),
    "BHS|^~\\&\r"
    + senders.rde(7).replace("RDE^O11", "ORM^O01").replace("O1", "O1^A|F1^B")
    + senders.rde(9, "DC", None),
]


def places(content):
    for key in range(len(content)) if isinstance(content, list) else content if isinstance(content, dict) else ():
        yield content, key
        yield from places(content[key])


def damaged_json(document, chance):
    document = copy.deepcopy(document)
    for _ in range(chance.randint(1, 3)):
        if found := list(places(document)):
            holder, key = chance.choice(found)
            if chance.random() < 0.25:
                del holder[key]
            else:
                holder[key] = copy.deepcopy(chance.choice(VALUES))
    return damaged_bytes(json.dumps(document).encode(), chance)


def damaged_hl7(message, chance):
    pieces = re.split(r"([|^\r])", message)
    for _ in range(chance.randint(1, 3)):
        pieces[chance.randrange(0, len(pieces), 2)] = chance.choice(TEXTS)
    return damaged_bytes("".join(pieces).encode(errors="surrogatepass"), chance)


def damaged_bytes(body, chance):
    place = chance.randrange(len(body))
    return chance.choices([body, body[:place], body[:place] + chance.randbytes(2) + body[place:]], [18, 1, 1])[0]


def rows(hospital):
    with hospital.site.app.database.reading() as db:
        return [db.scalar(select(func.count()).select_from(table)) for table in (patients, event_versions)]


def post(hospital, path, body):
    """The response, and whether the record changed."""
    before, started = rows(hospital), time.process_time()
    response = hospital.api.post(path, content=body, headers={"Content-Type": "application/json"})
    assert response.status_code < 500, body
    assert time.process_time() - started < LONGEST_CPU_SECONDS, body
    return response, rows(hospital) != before


@pytest.fixture
def warm(hospital):
    hospital.site.app.warm()
    return hospital


def fresh_ids(document, number):
    """A new patient now and then keeps the record short, and the old ones give later messages something to change."""
    return json.loads(json.dumps(document).replace("p1", f"p1-{number // 20}"))


@pytest.mark.parametrize("rounds", ROUNDS)
def test_fhir(warm, rounds):
    chance, taken = random.Random(1), 0
    for number in range(rounds):
        body = damaged_json(fresh_ids(senders.bundle(*resources(), type="transaction"), number), chance)
        response, has_changed = post(warm, "/fhir", body)
        assert response.is_success or not has_changed or b'"transaction"' not in body
        taken += response.is_success
    assert 0.05 < taken / rounds < 0.9


@pytest.mark.parametrize("rounds", ROUNDS)
def test_hl7(warm, rounds):
    chance, taken = random.Random(2), 0
    for number in range(rounds):
        response, _ = post(warm, "/hl7v2", damaged_hl7(fresh_ids(chance.choice(MESSAGES), number), chance))
        is_taken = bool(re.search(r"\rMSA.[AC]A", response.text))
        assert is_taken or "Kept as message" in response.text or "BTS|0" in response.text
        taken += is_taken
    assert 0.1 < taken / rounds < 0.9


@pytest.mark.parametrize("rounds", ROUNDS)
def test_cds_hooks(warm, rounds):
    warm.site.send("p1", lab(230, 5.2))
    chance, drafts = random.Random(3), [senders.request(senders.dosage(100, start=None), id="d")]
    call = senders.hook_call(
        "order-sign", drafts, senders.prefetched(*resources()) | {"more": senders.bundle(*resources()[1:3])}
    )
    answers = [post(warm, "/cds-services/wardcast", damaged_json(call, chance)) for _ in range(rounds)]
    assert not any(has_changed for _, has_changed in answers)
    assert 0.1 < sum(response.is_success for response, _ in answers) / rounds < 0.9


@pytest.mark.parametrize("rounds", ROUNDS)
def test_a_critical_result_is_stored_or_flagged_whatever_befalls_the_items_beside_it(hospital, rounds):
    chance, outcomes = random.Random(4), set()
    hospital.site.app.monitors = {}
    beside = [
        senders.obx(20, code="33914-3^eGFR^LN", unit="mL/min"),
        "NTE|1||Called",
        senders.obx(140, code="2951-2^^LN"),
    ]
    for number in range(rounds):
        name = f"p1-{number}"
        if number % 2:
            head = senders.oru(238, senders.obx(6.9), patient=name).encode()
            post(hospital, "/hl7v2", head + damaged_hl7("\r".join(beside), chance))
        else:
            others = json.loads(json.dumps(resources()[3:]).replace("p1", name))
            for holder, key in chance.sample(list(places(others)), 3):
                holder[key] = copy.deepcopy(chance.choice(VALUES))
            sent = senders.bundle(*others, senders.observation(239, 6.9, f"k{name}", patient=name), type="batch")
            post(hospital, "/fhir", json.dumps(sent))
        record = hospital.timeline(name).record
        is_stored = 6.9 in hospital.results(patient=name)
        assert is_stored or (number % 2 and "potassium" in {gap.name for gap in record.gaps}), number
        outcomes.add((is_stored, bool(record.gaps)))
    assert (True, True) in outcomes
