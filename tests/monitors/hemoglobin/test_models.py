import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import quad, solve_ivp

from wardcast.monitors.hemoglobin import arx, delay, published
from wardcast.monitors.hemoglobin.agents import Dosing

THRICE_WEEKLY = np.array([7.0 * week + day for week in range(160) for day in (0, 2, 4)])


@pytest.mark.parametrize(
    ("dose", "expected", "long_run"),
    [
        (0, [8.000] * 6, 8.000),
        (1000, [8.162, 8.394, 8.785, 9.067, 9.458, 9.573], 9.576),
        (2000, [8.310, 8.753, 9.499, 10.039, 10.786, 11.006], 11.006),
        (4000, [8.544, 9.365, 10.750, 11.753, 13.142, 13.551], 13.562),
    ],
)
def test_the_delay_model_gives_its_reference_values(dose, expected, long_run):
    doses = np.full(len(THRICE_WEEKLY), float(dose))
    days = np.array([14.0, 28, 56, 84, 168, 364])
    assert delay.hemoglobin(days, THRICE_WEEKLY, doses, delay.Marrow()) == pytest.approx(expected, abs=1e-3)
    late_week = delay.hemoglobin(np.linspace(1050, 1057, 700, endpoint=False), THRICE_WEEKLY, doses, delay.Marrow())
    assert late_week.mean() == pytest.approx(long_run, abs=2e-3)


def test_the_closed_form_follows_the_differential_equations_when_doses_pile_up():
    untreated, life, most, per_cell = 7.0, 70.0, 0.009, 29.5
    endogenous = 25 * untreated / (life * per_cell * most - untreated)

    def rates(_, state):
        drug, _, x1, x2 = state
        net = most * (drug + endogenous) / (25 + drug + endogenous) - 4 * x1 / life**2
        return [-2000 * drug / (50 + drug) - 0.25 * drug, net, x2, net - 4 * x2 / life]

    dose_days, doses = np.array([0.0, 1, 3, 10, 11, 30]), np.array([9000.0, 6000, 300, 20000, 100, 4000])
    ends = np.r_[dose_days[1:], 90]
    state, expected = np.array([0, untreated / per_cell, untreated / per_cell * life / 4, 0]), []
    for start, end, dose in zip(dose_days, ends, doses, strict=True):
        state[0] += dose
        state = solve_ivp(rates, (start, end), state, "LSODA", rtol=1e-9, atol=1e-10).y[:, -1]
        expected.append(per_cell * state[1])
    marrow = delay.Marrow(untreated, life * per_cell * most, life, 2000.0)
    assert delay.hemoglobin(ends + 6, dose_days, doses, marrow) == pytest.approx(expected, abs=2e-3)


@given(st.lists(st.floats(0, 40_000), min_size=12, max_size=12), st.integers(0, 11))
def test_more_epoetin_never_lowers_hemoglobin(doses, raised):
    doses, days = np.array(doses), np.arange(0.0, 120, 5)
    before = delay.hemoglobin(days, THRICE_WEEKLY[:12], doses, delay.Marrow())
    doses[raised] += 1000
    assert (delay.hemoglobin(days, THRICE_WEEKLY[:12], doses, delay.Marrow()) >= before - 1e-3).all()


def test_the_published_model_gives_its_reference_values():
    days = np.arange(0.0, 300, 14)
    dosing = Dosing(days, np.full(len(days), 24.0), np.zeros(len(days)))
    levels = published.hemoglobin(np.array([150.0, 200, 250, 300]), dosing, published.typical(70, 60))
    assert levels == pytest.approx([11.91690, 11.93857, 11.89190, 11.95919], abs=5e-6)


def test_a_dose_under_the_skin_is_absorbed_slowly_and_in_part():
    def stimulus(day):
        rate = 0.749 / 4.72
        level = 0.394 * 100 / 4.72 * 0.825 / (0.825 - rate) * (np.exp(-rate * day) - np.exp(-0.825 * day))
        return level / (0.898 + level)

    one = np.ones(1)
    level = published.hemoglobin(30 * one, Dosing(0 * one, 100 * one, one), published.Responder())
    assert level[0] == pytest.approx(9.3 * (1 + 0.425 * quad(stimulus, 0, 30)[0] / 61.3), abs=5e-3)


def test_the_arx_fit_recovers_persistence_and_effect_from_noisy_results():
    rng, response = np.random.default_rng(1), np.array([0.005, 0.01, 0.02, 0.012, 0.008, 0.004, 0.002, 0.0])
    lagged = np.lib.stride_tricks.sliding_window_view(np.repeat(rng.uniform(0, 12, 16), 16), 8)[:, ::-1]
    levels = [10.0]
    for doses in lagged:
        levels.append(0.9 * levels[-1] + 0.7 + doses @ response)
    weeks = np.arange(0, len(levels), 2)
    fitted = arx.fit_coefficients(weeks, np.array(levels)[weeks] + rng.normal(0, 0.5, len(weeks)), lagged, 0.5)
    assert fitted.persistence == pytest.approx(0.9, abs=0.021)
    assert fitted.response.sum() / (1 - fitted.persistence) == pytest.approx(0.61, rel=0.25)


@given(st.integers(0, 1000))
def test_the_arx_fit_keeps_its_constraints_on_pure_noise(seed):
    rng = np.random.default_rng(seed)
    a, c, b, _ = arx.fit_coefficients(np.arange(31), rng.normal(10, 1, 31), rng.uniform(0, 12, (30, 8)), 0.5)
    assert 0.7 - 1e-9 <= a <= 0.99 + 1e-9
    assert min(c, *b) >= -1e-9
    assert any(
        b[peak] >= 0.005 - 1e-9 and (np.diff(b[: peak + 1]) >= -1e-9).all() and (np.diff(b[peak:]) <= 1e-9).all()
        for peak in (1, 2, 3)
    )
