"""An order for a dose of 0."""

import pytest

from tests.builders import at, order, seconds, timeline
from wardcast.record.courses import first_due


def test_it_has_a_first_due_time_like_any_order():
    assert first_due(order(8, 0), at(20), None) == at(32)


def amounts_on_day_10(*orders):
    record = timeline(orders, 240)
    return [dose.amount for dose in record.doses(record.record.drugs, seconds(240), seconds(287)) if dose.amount]


@pytest.mark.parametrize("drug", ["spironolactone", "tacrolimus", "vancomycin"])
def test_it_stops_the_drugs_earlier_orders_and_no_later_one(drug):
    assert amounts_on_day_10(order(0, 2, drug), order(100, 0, drug)) == []
    assert amounts_on_day_10(order(0, 2, drug), order(100, 0, drug), order(200, 1, drug)) == [1, 1]


@pytest.mark.parametrize(
    "orders",
    [
        [order(8), order(18, 0)],
        [order(8, every_hours=48), order(32, 0, every_hours=48)],
        [order(8), order(100, 0, every_hours=None)],
        [order(8, route="oral"), order(100, 0, route="iv")],
        [order(8), order(100, 0, end=at(130))],
        [order(8), order(100, 0, every_hours=None, times_of_day=["18:00"])],
        [order(8, 6, "insulin", unit="IU"), order(100, 0, "insulin", unit="IU")],
    ],
)
def test_one_step_of_a_pattern_or_a_scale_stops_nothing(orders):
    assert amounts_on_day_10(*orders) == amounts_on_day_10(orders[0]) != []
