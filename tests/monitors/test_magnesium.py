import pytest

from tests.builders import encounter, lab, order, timeline
from wardcast.monitors.magnesium.monitor import MagnesiumMonitor


@pytest.mark.parametrize(
    ("value", "unit", "expected"),
    [
        (0.39, "mmol/L", [("low", "warning", False)]),
        (0.4, "mmol/L", [("low", "info", True)]),
        (0.7, "mmol/L", []),
        (1.7, "mg/dL", []),
        (1.0, "mmol/L", []),
        (1.9, "mmol/L", [("high", "info", True)]),
        (4.0, "mEq/L", [("high", "warning", False)]),
        (4.0, "mmol/L", [("high", "critical", False)]),
    ],
)
def test_the_flag_follows_the_limits_exactly(value, unit, expected):
    flags = MagnesiumMonitor().assess(timeline([lab(0, value, "magnesium", unit=unit)], 1)).flags
    assert [(flag.side, flag.severity, flag.caveat) for flag in flags] == expected


def test_a_low_opens_an_alert_that_a_normal_result_closes(sqlite_site):
    sqlite_site.send("p1", encounter(0), lab(1, 0.3, "magnesium"), hours=2)
    assert sqlite_site.get("/v1/worklist")["items"][0]["reason"] == "Magnesium 0.3 mmol/L"
    sqlite_site.send("p1", lab(8, 0.8, "magnesium"), hours=9)
    [alert] = sqlite_site.alerts("hypomagnesemia_measured")
    assert [change["change"] for change in alert["history"]] == ["opened", "closed"]


def test_a_value_that_hovers_at_the_warning_keeps_one_alert(sqlite_site):
    for hour, value in enumerate([2.1, 1.9, 2.0, 1.99, 2.0]):
        sqlite_site.send("p1", lab(hour, value, "Mg"), hours=hour)
    assert len(sqlite_site.alerts("hypermagnesemia_measured")) == 1


def test_a_high_names_the_order_to_stop():
    events = [order(0, 2, "magnesium sulfate", unit="g", route="iv", every_hours=6), lab(1, 2.5, "magnesium")]
    assert MagnesiumMonitor().assess(timeline(events, 2)).flags[0].message.startswith("Stop magnesium sulfate")
