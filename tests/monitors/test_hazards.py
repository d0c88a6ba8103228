"""Hazardous orders, and a site's rules file."""

import pytest

from tests.builders import at, encounter, given, lab, order, seconds, timeline
from wardcast.alerts.levels import concerns
from wardcast.errors import InputError
from wardcast.monitors.potassium.monitor import PotassiumMonitor
from wardcast.monitors.registry import load_monitors

MONITOR = PotassiumMonitor()
LONG = -24 * 100
MRA, RAMIPRIL = order(LONG), order(LONG, 5, "ramipril")
TRIMETHOPRIM = order(12, 200, "trimethoprim", every_hours=12)
INSULIN = order(5, 6, "insulin", unit="IU", route="iv", every_hours=1)


def salt(hours=12, **fields):
    return order(hours, 20, "potassium_chloride", unit="mmol", **fields)


def record(events, potassium=4.2, egfr=80):
    return timeline([encounter(0), lab(9, potassium), lab(9, egfr, "egfr"), *events], 10)


@pytest.mark.parametrize(
    ("row", "events", "results", "near_miss"),
    [
        ("mra_outside_limits", [order(12)], (5.1, 80), (5.0, 80)),
        ("mra_outside_limits", [order(12)], (4.2, 29), (4.2, 30)),
        ("mra_outside_limits", [order(12, 10, "finerenone")], (4.2, 24), (4.2, 25)),
        ("mra_outside_limits", [MRA, order(12, 50)], (5.2, 80), [MRA, order(12)]),
        ("mra_outside_limits", [order(9.5)], (5.2, 80), [lab(1, 4.2), order(2)]),
        ("mra_with_sparing_drug", [order(LONG, 5, "amiloride"), order(12)], (), [order(LONG, 5, "amiloride"), MRA]),
        ("trimethoprim_with_mra", [MRA, TRIMETHOPRIM], (), [order(LONG, end=at(9)), TRIMETHOPRIM]),
        ("trimethoprim_with_mra", [MRA, given(5, 160, "bactrim")], (), [MRA, given(3, 160, "bactrim")]),
        ("trimethoprim_with_poor_kidneys", [RAMIPRIL, TRIMETHOPRIM], (4.2, 44), (4.2, 45)),
        (
            "sacubitril_with_ace_inhibitor",
            [order(LONG, 5, "ramipril", end=at(1)), order(35, 100, "Entresto")],
            (),
            [order(LONG, 5, "ramipril", end=at(1)), order(36, 100, "Entresto")],
        ),
        (
            "ace_inhibitor_after_sacubitril",
            [order(LONG, 100, "Entresto", end=at(1)), order(35, 5, "ramipril")],
            (),
            [order(LONG, 100, "Entresto", end=at(1)), order(36, 5, "ramipril")],
        ),
        ("triple_raas_blockade", [MRA, RAMIPRIL, order(12, 50, "losartan")], (), [MRA, order(12, 50, "losartan")]),
        (
            "mra_with_cyp3a_inhibitor",
            [order(LONG, 10, "finerenone"), order(12, 100, "ritonavir")],
            (),
            [MRA, order(12, 100, "ritonavir")],
        ),
        ("potassium_at_high_level", [salt(every_hours=None)], (5.0, 80), (4.9, 80)),
        ("potassium_with_mra", [MRA, salt()], (4.5, 80), [MRA, salt(every_hours=None)]),
        ("potassium_with_poor_kidneys", [salt()], (4.5, 29), (4.4, 29)),
        ("potassium_after_diuretic", [salt(LONG), order(LONG, 40, "furosemide", end=at(5))], (4.0, 80), (3.9, 80)),
        ("potassium_infusion_fast", [salt(route="iv", over_hours=1)], (), [salt(route="iv")]),
        ("potassium_infusion_very_fast", [salt(route="iv", over_hours=0.5)], (), [salt(route="iv", over_hours=2)]),
        ("insulin_without_potassium", [INSULIN], (3.9, 80), [INSULIN, salt()]),
        ("diuretic_at_low_sodium", [MRA, lab(9, 124, "sodium")], (), [MRA, lab(9, 125, "sodium")]),
        (
            "binder_lapsed",
            [MRA, order(LONG, 8.4, "patiromer", unit="g", end=at(5))],
            (),
            [MRA, order(-40, 10, "lokelma", unit="g", end=at(5))],
        ),
    ],
)
def test_each_row_fires_and_its_near_miss_does_not(row, events, results, near_miss):
    [match, *_] = MONITOR.hazards(record(events, *results))
    assert match.row.name == row
    assert concerns(MONITOR.assess(record(events, *results)))[match.row.code].message.startswith(match.lead)
    missed = record(events, *near_miss) if isinstance(near_miss, tuple) else record(near_miss, *results)
    assert MONITOR.hazards(missed) == []


def test_a_high_and_the_order_behind_it_are_one_alert_but_a_later_order_is_another():
    [flag] = concerns(MONITOR.assess(record([salt(1, every_hours=12)], 5.8))).values()
    assert flag.message.startswith("Stop potassium chloride 20 mmol twice daily.")
    assert set(concerns(MONITOR.assess(record([salt(12)], 5.8)))) == {flag.code, "potassium_not_needed"}


SITE = """
off = ["trimethoprim_interaction", "hyperkalemia_measured"]
other_drugs = ["liquorice"]

[severity]
hypokalemia_measured = "info"

[protocol]
hyperkalemia_measured = "Bleep 1234."

[[hazard]]
name = "potassium_infusion_fast"
faster_than = 20

[[hazard]]
name = "liquorice_at_a_low"
title = "{drugs} at a low potassium"
order = ["liquorice"]
results = { potassium = { below = 4.0 } }
action = "stop"
reason = "It wastes potassium."
source = "Our formulary"
"""


@pytest.fixture
def site_monitor(tmp_path, monkeypatch):
    def load(text):
        (tmp_path / "rules.toml").write_text(text)
        monkeypatch.setenv("WARDCAST_RULES_FILE", str(tmp_path / "rules.toml"))
        return load_monitors()["potassium"]

    return load


def test_a_site_changes_any_flag_but_a_critical_result(site_monitor):
    monitor = site_monitor(SITE)

    def loud(*arguments):
        flags = concerns(monitor.assess(record(*arguments))).values()
        return {flag.code: flag.message for flag in flags if flag.severity != "info"}

    assert loud([salt(route="iv", over_hours=1)], 3.6) == loud([], 3.1) == loud([], 5.7) == {}
    assert monitor.hazards(record([MRA, TRIMETHOPRIM])) == []
    assert loud([], 6.1)["hyperkalemia_measured"].endswith("Site protocol: Bleep 1234.")
    assert list(loud([], 2.9)) == ["hypokalemia_measured"]
    assert loud([order(1, 1, "Liquorice root")], 3.8)["liquorice_at_a_low"].startswith("Stop liquorice root")


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"trimethoprim_interaction"', '"trimethoprim"'),
        ('measured = "info"', 'measured = "loud"'),
        ("hypokalemia_measured =", "cannot_assess ="),
        ("faster_than = 20", "faster_then = 20"),
        ('order = ["liquorice"]', 'order = ["licorice"]'),
        ("{ potassium =", "{ potasium ="),
        ('action = "stop"', "action = stop"),
        ('source = "Our formulary"', 'monitor = "sodium"\nsource = "Ours"'),
    ],
)
def test_a_bad_file_names_its_line(site_monitor, old, new):
    with pytest.raises(InputError, match=rf"rules.toml, line {SITE[: SITE.index(old)].count(chr(10)) + 1}:"):
        site_monitor(SITE.replace(old, new))


def test_one_mmol_an_hour_past_the_limit_is_critical():
    infused = given(8, 21, "potassium_chloride", unit="mmol", route="iv", end=at(9))
    assert MONITOR.hazards(record([infused]))[0].row.severity == "critical"


def test_a_toxic_level_and_a_dangerous_magnesium_are_due_a_repeat():
    def due(name, *events):
        return [(test.analyte, test.due_at) for test in load_monitors()[name].tests_due(record(events))]

    assert due("tacrolimus", lab(2, 32, "tacrolimus")) == [("tacrolimus", seconds(26))]
    assert due("magnesium", lab(2, 4.2, "magnesium")) == [("magnesium", seconds(8))]
    assert due("magnesium", lab(2, 0.3, "magnesium")) == [("magnesium", seconds(26))]
    assert due("tacrolimus", lab(2, 32, "tacrolimus"), lab(9, 9, "tacrolimus")) == []
    assert due("magnesium", lab(2, 0.6, "magnesium")) == []


@pytest.mark.parametrize(("magnesium", "severity"), [(0.55, "warning"), (0.65, "info")])
def test_a_possible_low_warns_at_a_clearly_low_magnesium(magnesium, severity):
    diuretics = [order(2, 80, "furosemide", route="iv", every_hours=8), order(2, 5, "metolazone")]
    flags = MONITOR.assess(record([lab(9, magnesium, "magnesium"), *diuretics], potassium=4.0)).flags
    [flag] = [flag for flag in flags if flag.code == "hypokalemia_predicted"]
    assert flag.risk < 0.5
    assert flag.severity == severity


LAPSED = [order(LONG, 100, "losartan"), order(LONG, 10, "lokelma", unit="g", end=at(5))]


@pytest.mark.parametrize(("potassium", "has_lapsed"), [(3.6, False), (4.0, True)])
def test_a_binder_that_was_stopped_for_a_low_is_not_asked_for_until_the_level_recovers(potassium, has_lapsed):
    assert bool(MONITOR.hazards(record([*LAPSED, lab(2, 3.3)], potassium))) == has_lapsed


def test_a_lapsed_binder_speaks_for_the_predicted_high_and_stands_beside_a_measured_one():
    foreseen = MONITOR.assess(record([*LAPSED, lab(-15, 4.9)], 5.3, 35))
    assert {flag.code: flag.severity for flag in foreseen.flags}["hyperkalemia_predicted"] == "warning"
    assert set(concerns(foreseen)) == {"binder_lapsed"}
    assert set(concerns(MONITOR.assess(record(LAPSED, 5.8)))) == {"binder_lapsed", "hyperkalemia_measured"}


def charted(hours, mmol=20, **fields):
    return given(hours, mmol, "potassium_chloride", unit="mmol", **fields)


def single(hours, **fields):
    return salt(hours, every_hours=None, **fields)


def rows(*arguments):
    return [match.row.name for match in MONITOR.hazards(record(*arguments))]


@pytest.mark.parametrize(("earlier", "is_filled"), [(charted(3), False), (charted(10, 10), False), (charted(10), True)])
def test_an_earlier_dose_fills_a_single_order_only_if_it_is_that_amount_a_little_early(earlier, is_filled):
    assert bool(rows([earlier, single(10.5, route="iv", over_hours=0.25)])) != is_filled


@pytest.mark.parametrize(("potassium", "code"), [(5.4, "potassium_not_needed"), (6.4, "hyperkalemia_measured")])
def test_an_infusion_that_runs_with_no_order_is_stopped_by_the_current_result(potassium, code):
    running = record([lab(1, 3.5), charted(6, 80, route="iv", end=at(14))], potassium)
    assert "Stop potassium chloride" in concerns(MONITOR.assess(running))[code].message


def test_a_single_order_counts_for_6_hours_unless_it_was_not_given_or_was_right_when_given():
    [match] = MONITOR.hazards(record([lab(1, 5.3), single(4.5)], 5.3))
    assert "is not charted" in match.reason
    assert rows([single(9, route="iv", over_hours=0.25)])[0] == "potassium_infusion_very_fast"
    assert rows([lab(1, 5.3), single(3.5)], 5.3) == []
    assert rows([single(9.5), charted(9.5, status="not_given")], 5.3) == []
    assert rows([lab(1, 3.5), single(9.2), charted(9.2), lab(9.9, 5.1)], 3.5) == []


@pytest.mark.parametrize("end", [9, 9.1])
def test_a_single_dose_by_vein_that_was_stopped_has_no_rate(end):
    assert rows([single(9, route="iv", end=at(end))]) == []


@pytest.mark.parametrize(
    ("potassium", "is_cover"),
    [
        ([salt(LONG + 9)], False),
        ([salt(30)], False),
        ([salt(3, every_hours=3), *(charted(hours, status="not_given") for hours in (3, 6, 9))], False),
        ([salt(3, every_hours=3), charted(9, status="not_given"), single(11)], True),
        ([salt(9)], True),
        ([salt(LONG + 9), charted(9)], True),
        ([single(1, route="iv", over_hours=12)], True),
    ],
)
def test_only_potassium_that_is_being_given_covers_an_insulin_infusion(potassium, is_cover):
    assert rows([INSULIN, *potassium], 3.7) == ([] if is_cover else ["insulin_without_potassium"])


@pytest.mark.parametrize(
    ("other", "is_too_fast"),
    [
        (single(9, route="iv", over_hours=2, id="second"), True),
        (order(9.5, 40, "potassium phosphate", unit="mEq", route="iv", over_hours=4, every_hours=None), True),
        (single(11, route="iv", over_hours=2), False),
        (single(5, route="iv", over_hours=10), False),
        (charted(7.2, route="iv", end=at(9.2)), False),
    ],
)
def test_infusions_that_run_together_are_summed_but_not_those_that_follow_each_other(other, is_too_fast):
    assert rows([single(9, route="iv", over_hours=2), other]) == ["potassium_infusion_fast"] * is_too_fast


def test_a_hazard_that_is_part_of_a_measured_flag_hides_no_other():
    found = concerns(MONITOR.assess(record([lab(1, 5.8), order(2), lab(9, 116, "sodium")], 5.8)))
    assert set(found) == {"hyperkalemia_measured", "diuretic_at_low_sodium"}


def test_a_hazard_that_shares_an_alert_brings_its_predicted_high_with_it():
    found = MONITOR.assess(record([lab(1, 3.5), salt(2, route="iv", over_hours=1, every_hours=4)], 5.4, 40))
    assert {"potassium_not_needed", "hyperkalemia_predicted"} < {flag.code for flag in found.flags}
    assert set(concerns(found)) == {"potassium_infusion_rate"}


def test_insulin_that_starts_after_a_low_is_one_critical_alert():
    [flag] = concerns(MONITOR.assess(record([INSULIN.changed(start=at(9.5))], 3.2))).values()
    assert (flag.code, flag.severity) == ("hypokalemia_measured", "critical")


OWN_ROW = """
[[hazard]]
name = "own"
side = "high"
title = "{drugs}"
order = ["heparin"]
action = "switch"
reason = "It suppresses aldosterone."
source = "Our formulary"
"""
HEPARIN = order(1, 5000, "heparin", unit="IU")


def test_a_measured_flag_does_not_speak_for_a_drug_that_it_does_not_name(site_monitor):
    assert set(concerns(site_monitor(OWN_ROW).assess(record([HEPARIN], 6.3)))) == {"hyperkalemia_measured", "own"}


@pytest.mark.parametrize(("creatinine", "fires"), [(0.9, True), (4.0, False)])
def test_a_least_egfr_is_met_by_one_from_creatinine(site_monitor, creatinine, fires):
    monitor = site_monitor(OWN_ROW + "results = { egfr = { at_least = 30 } }")
    assert bool(monitor.hazards(timeline([HEPARIN, lab(1, creatinine, "creatinine")], 2))) == fires


def test_a_measured_flag_that_a_site_has_lowered_hides_no_predicted_warning(site_monitor):
    monitor = site_monitor('severity = { hyperkalemia_measured = "info" }')
    flag = concerns(monitor.assess(record([lab(-15, 5.3), order(1, 5, "ramipril")], 5.9, 27)))["hyperkalemia_predicted"]
    assert (flag.severity, flag.message.startswith("Review ramipril")) == ("warning", True)
