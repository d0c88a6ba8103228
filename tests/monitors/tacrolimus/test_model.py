import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import solve_ivp

from tests.monitors.tacrolimus.cases import STEADY, adult, assess, capsules, level
from wardcast.inference.map import fit_map
from wardcast.inference.residual import proportional
from wardcast.monitors.tacrolimus.genotype import is_nonexpresser
from wardcast.monitors.tacrolimus.model import SHIPPED


@pytest.mark.parametrize(
    ("genotype", "wuzhi", "clearance", "steady", "after_six_doses", "half_life"),
    [
        ("*1/*3", False, 27.790, 3.398, 3.277, 15.0),
        ("*3/*3", False, 21.343, 4.733, 4.367, 19.5),
        ("*1/*1", True, 20.314, 5.025, 4.586, 20.5),
        ("*3/*3", True, 15.602, 6.867, 5.811, 26.7),
    ],
)
def test_typical_patients_have_the_reference_troughs(genotype, wuzhi, clearance, steady, after_six_doses, half_life):
    events = [adult(genotype), capsules(), *[capsules(11.25, drug="Wuzhi capsule")] * wuzhi]
    settled = assess(events)
    assert settled.details["clearance_l_h"] == pytest.approx(clearance, abs=6e-4)
    assert settled.details["half_life_hours"] == half_life
    assert settled.trajectory[0].median == pytest.approx(steady, abs=6e-4)
    assert SHIPPED.steady_trough(clearance, 1.5) == pytest.approx(steady, abs=1e-3)
    assert assess(events, 0).trajectory[5].median == pytest.approx(after_six_doses, abs=6e-4)


def test_two_troughs_give_the_reference_estimate():
    assessment = assess([adult(), capsules(), level(STEADY - 48, 7.9), level(STEADY, 8.4)])
    assert assessment.posterior.eta["clearance"] == pytest.approx(-0.3180, abs=1e-4)
    assert assessment.details["clearance_l_h"] == pytest.approx(15.53, abs=5e-3)
    assert assessment.trajectory[0].median == pytest.approx(6.904, abs=1e-3)


@given(
    st.lists(st.tuples(st.floats(1.5, 40), st.sampled_from([None, None, "<", ">"])), min_size=1, max_size=8),
    st.sampled_from([0.5, 1.5, 5]),
)
def test_the_fit_agrees_with_the_general_engine(results, dose):
    levels = [level(STEADY - 24 * n, value, comparator=sign) for n, (value, sign) in enumerate(results)]
    posterior = assess([adult("*1/*1"), capsules(dose, STEADY - 480), *levels]).posterior
    given_at, times = (
        np.arange(STEADY - 480, STEADY, 12) * 3600.0,
        (STEADY - 24 * np.arange(len(results)))[::-1] * 3600.0,
    )
    general = fit_map(
        lambda eta: SHIPPED.levels_at(
            27.79 * np.exp(eta), given_at, np.full(len(given_at), float(dose)), np.empty(0), times
        )[0, ::-1],
        [value for value, _ in results],
        [0.044],
        proportional(0.052**0.5),
        censoring=[{"<": -1, ">": 1, None: 0}[sign] for _, sign in results],
    )
    if general.eta[0] > -2.4:
        assert posterior.eta["clearance"] == pytest.approx(general.eta[0], abs=2e-4)
        assert posterior.covariance[0][0] == pytest.approx(general.covariance[0, 0], rel=5e-3)


def test_amounts_carry_over_when_wuzhi_starts_and_stops():
    doses, switches, samples = {0: 2.0, 12: 1.0, 25: 3.0}, [12.2, 30], [12, 13, 24, 40]
    amounts, expected, clock = np.zeros(2), [], 0
    for time in sorted({*doses, *switches, *samples}):
        k = 25 * (0.731 if 12.2 <= clock < 30 else 1) / 600
        if time > clock:
            solved = solve_ivp(
                lambda _, y, k=k: [-4.5 * y[0], 4.5 * y[0] - k * y[1]], (clock, time), amounts, rtol=1e-9
            )
            amounts = solved.y[:, -1]
        expected += [amounts[1] / 0.6] * (time in samples)
        amounts[0] += doses.get(time, 0)
        clock = time
    hours = [np.array(list(each)) * 3600.0 for each in (doses, switches, samples)]
    levels = SHIPPED.levels_at(np.array([25.0]), hours[0], np.array(list(doses.values())), hours[1], hours[2])
    assert levels[0] == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("genotype", ["*3/*3", None])
def test_intervals_and_risks_match_random_draws(genotype):
    rng, draws = np.random.default_rng(1), 400_000
    nonexpresser = rng.random(draws) < (1 if genotype else 0.6)
    clearance = 27.79 * 0.768**nonexpresser * np.exp(rng.normal(0, 0.044**0.5, draws))
    true = SHIPPED.steady_trough(clearance, 2.5)
    results = true * rng.normal(1, 0.052**0.5, draws)
    point = assess([adult(genotype), capsules(2.5)]).trajectory[0]
    assert point.median == pytest.approx(np.median(true), rel=0.003)
    assert [point.lower, point.upper] == pytest.approx(np.quantile(results, [0.05, 0.95]), rel=0.005)
    assert [point.p_below, point.p_above] == pytest.approx([(results < 5).mean(), (results > 10).mean()], abs=0.003)


def test_troughs_shift_the_odds_of_an_unknown_genotype():
    def chance(*values):
        levels = [level(STEADY - 48 * n, value) for n, value in enumerate(values)]
        return assess([adult(None), capsules(), *levels]).details["p_nonexpresser"]

    assert chance(2.4, 2.6) < 0.3 < chance() == 0.6 < 0.8 < chance(7.0, 7.5)


@given(st.floats(1.5, 25), st.floats(0.5, 5), st.sampled_from(["*1/*1", "*3/*3", None]))
def test_a_higher_trough_raises_the_forecast(value, step, genotype):
    lower, higher = (assess([adult(genotype), capsules(), level(STEADY, v)]) for v in (value, value + step))
    assert lower.trajectory[-1].median < higher.trajectory[-1].median


@pytest.mark.parametrize(
    ("expected", "spellings"),
    [
        (True, ["*3/*3", "CYP3A5*3/*3", "*3*3", "3/3", "*3/*6", "GG", "C/C", "Poor metabolizer", "non-expressor"]),
        (False, ["*1/*1", "*3/*1", "CYP3A5 *1 / *3", "A/G", "TT", "intermediate metaboliser", "expresser"]),
        (None, [None, "*3", "pending", "*2/*3", "not *3/*3", "A/C"]),
    ],
)
def test_genotypes_are_read_as_laboratories_write_them(expected, spellings):
    assert [is_nonexpresser(text) for text in spellings] == [expected] * len(spellings)
