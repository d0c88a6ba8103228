"""Dosage instructions in words."""

import random
from datetime import UTC

import pytest
from pydantic import ValidationError

from tests.builders import at
from wardcast.errors import InputError
from wardcast.ingest.dosage.instructions import read_frequency, read_instruction
from wardcast.ingest.dosage.orders import Prescription
from wardcast.ingest.products import Product
from wardcast.record.checks import check
from wardcast.record.record import Record
from wardcast.record.timeline import Timeline

TABLETS = Product.named("Potassium chloride 20 mEq ER tablet")
WEEK = [24 * day + 7 for day in range(7)]
"""The orders start on a Monday at 07:00."""


def orders_for(text, product=TABLETS):
    return Prescription(product, at(7), UTC, lambda *_: None).orders(read_instruction(text, product.name))


def first_week(orders):
    timeline, start = Timeline(Record(orders), at(0).timestamp()), at(0).timestamp()
    doses = timeline.doses(timeline.record.drugs, start, at(168).timestamp())
    return [((dose.time - start) / 3600, dose.amount) for dose in doses]


def each(amount, *hours):
    return [(hour, amount) for hour in hours]


UNDERSTOOD = {
    "40 mEq every 4 hours for 2 doses | 40 mEq q4h x2 | two tablets 4 hourly, 2 doses": each(40, 7, 11),
    "20 mEq Mon, Wed, Fri | 1 tab MWF | 1 tablet three times a week on Monday, Wednesday and Friday": each(
        20, 7, 55, 103
    ),
    "1 tab Mon-Fri | 1 tab daily except weekends | 20 mEq daily for five days | 20 mEq QD x 5": each(20, *WEEK[:5]),
    "20 mEq daily, may take 1 extra as needed for swelling | 1 daily, may take 1 extra | 20 mEq daily and prn": each(
        20, *WEEK
    ),
    "20 mEq once per day | 1 tablet one time daily | 20 mEq OD | 20 mEq/day | one 20 mEq tab a day for cramps": each(
        20, *WEEK
    ),
    "Take 1/2 tablet by mouth daily | ½ tab daily | half a tablet once each day | one-half tab q24h": each(10, *WEEK),
    "one and a half tablets daily | 1½ tabs daily | 1 1/2 tablets daily | three 10 mEq tablets daily": each(30, *WEEK),
    "Take 2 tablets (40 mEq total) by mouth 2 (two) times a day for 1 day | 2 tabs b.i.d. p.o. x 2 doses": each(
        40, 7, 19
    ),
    "60 mEq daily in 3 divided doses for a day | 3x täglich 1 Tablette für 1 Tag": each(20, 7, 15, 23),
    "40 mEq twice daily for 1 day, then 20 mEq every other day": each(40, 7, 19) + each(20, 31, 79, 127),
    "2 x 1 Tablette täglich für 1 Tag | 1 tab twice by mouth daily for 1 day | 1 tab q12h 2 times": each(20, 7, 19),
    "3/4 tablet daily for 2 days, then stop": each(15, 7, 31),
    "40 mEq now, then 20 mEq q4h x 2": [(7, 40), (11, 20), (15, 20)],
    "40 mEq in the morning and 20 mEq in the evening for 1 day | 2-0-1 für 1 Tag": [(8, 40), (18, 20)],
    "1 tab at 8am and 6pm x 2 doses | 1 tab with breakfast and dinner for 1 day": each(20, 8, 18),
    "1 tab every 2 weeks on Friday | 20 mEq once a week on Friday": each(20, 103),
    "40 mEq once | 40 mEq stat | 40 mEq IV at 10 mEq/hr | 40 mEq in 500 mL NS over 4 hours": each(40, 7),
    "10 mEq/h for 3 hours | 10 mEq IV over 1 hour every hour x 3": each(10, 7, 8, 9),
    "20 mEq q6h prn K < 3.5 | 1-2 tablets every 4-6 hours as needed for cramps | 1 tab daily when required": [],
}


@pytest.mark.parametrize(("texts", "doses"), UNDERSTOOD.items())
def test_an_instruction_is_read_as_it_is_written(texts, doses):
    for text in texts.split(" | "):
        orders = orders_for(text)
        assert (first_week(orders), [order.unsure for order in orders if order.unsure]) == (doses, []), text


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("20 mEq daily except on dialysis days", "dialysis"),
        ("20 mEq daily, hold if K > 5", "hold if"),
        ("20 mEq daily, double if needed", "double"),
        ("20 mEq alternating with 40 mEq daily", "alternating"),
        ("20 mEq daily until Friday", "until friday"),
        ("20 mEq daily; 40 mEq on Sundays", "Sundays"),
        ("20 mEq daily for today", "today"),
        ("40 mEq prn cramps, otherwise 20 mEq daily", "otherwise"),
        ("0.5 mEq/kg daily", "meq/kg"),
        ("1 tab daily 2 times", "2 times"),
        ("as directed", "Once a day is assumed"),
        ("1-2 tablets daily", "range"),
        ("2 tablets (20 mEq) daily", "disagree"),
        ("1 tablet twice daily, then once daily", "next dosage"),
        ("1 tablet daily" + " " * 1000 + "and 2 at night", "…"),
    ],
)
def test_what_is_not_understood_leaves_the_order_running_and_unsure(text, said):
    orders = orders_for(text)
    assert said in orders[0].unsure
    assert len(first_week(orders)) >= 7


@pytest.mark.parametrize(
    ("code", "weekly"),
    [
        ("BID", 14),
        ("Q 8H", 21),
        ("5ID", 35),
        ("QJ135", 3),
        ("3X/WEEK", 3),
        ("TID W/MEALS", 21),
        ("QTHUR", 1),
        ("1-0-1", 14),
    ],
)
def test_a_frequency_code_is_known(code, weekly):
    assert read_frequency(code).doses_a_week == pytest.approx(weekly)


def test_a_strange_word_anywhere_in_a_regular_instruction_is_never_dropped():
    draw = random.Random(17)
    regular = [text for texts, doses in UNDERSTOOD.items() for text in texts.split(" | ") if doses]
    for text in (text for text in regular if not any(word in text for word in ("needed", "prn", "cramps"))):
        words = text.split()
        words.insert(draw.randint(0, len(words)), "unless")
        assert any(order.unsure for order in orders_for(" ".join(words))), words


@pytest.mark.parametrize("rounds", [1500, pytest.param(20_000, marks=pytest.mark.soak)])
def test_any_words_give_orders_or_a_refusal(rounds):
    draw = random.Random(rounds)
    words = " ".join(UNDERSTOOD).split()
    words += ["0", "0.0001", "999999999", "1/0", "0-0-0", "9-9-9", "q0h", "0x", "mL/h", "L", "/", "(", "\x00", "\ud800"]
    words += ["٣", "²", "ß", "İ", "continuous", "24:00", "months", "800/160", "mg", "then", "\n", "0 times daily"]
    products = [TABLETS, *map(Product.named, ["KCl 20 mEq/L", "Bactrim", "Aldactazide 25/25", "paracetamol"])]
    stored = 0
    for _ in range(rounds):
        text = draw.choice([" ", " ", " ", ""]).join(draw.choices(words, k=draw.choice([2, 3, 5, 8, 20])))
        try:
            orders = [check(order, UTC, at(7)) for order in orders_for(text, draw.choice(products))]
        except (InputError, ValidationError):
            continue
        assert orders, text
        assert all(amount is None or amount > 0 for _, amount in first_week(orders)), text
        stored += 1
    assert stored > 0.9 * rounds


@pytest.mark.parametrize(
    "text",
    ["1 tab daily for low potassium discontinue Friday", "1 tab daily starting next Monday", "1 daily, review on Fri"],
)
def test_a_day_after_an_unknown_word_does_not_make_a_daily_dose_weekly(text):
    [order] = orders_for(text)
    assert (first_week([order]), bool(order.unsure)) == (each(20, *WEEK), True)


def test_a_british_label_is_understood():
    [order] = orders_for("ONE to be taken daily with or after food")
    assert (first_week([order]), order.unsure) == (each(20, *WEEK), None)


def test_a_maximum_is_no_further_dosage():
    assert first_week(orders_for("1 tab daily, max 3 tabs daily")) == each(20, *WEEK)
    assert first_week(orders_for("1 tab q6h prn. Do not exceed 60 mEq per day")) == []
