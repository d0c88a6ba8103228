import numpy as np
import pytest

from wardcast.services.forecasts.recalibration import recalibration


def judged(patients=300, bias=0.0, sd=0.1, shared_sd=0.0):
    """Ten simulated results a patient, against a forecast of 4 whose SD is 0.1 on the log scale."""
    random, who = np.random.default_rng(1), np.repeat(np.arange(patients), 10)
    observed = 4 * np.exp(bias + random.normal(0, sd, len(who)) + np.resize([shared_sd, -shared_sd], patients)[who])
    return recalibration(who, observed, *(np.full(len(who), 4 * np.exp(0.1645 * side)) for side in (0, -1, 1)))


@pytest.mark.parametrize(
    ("site", "advised", "words"),
    [
        ({}, False, "no need"),
        ({"bias": 0.005}, False, "no need"),
        ({"bias": 0.03}, True, "% low"),
        ({"bias": -0.03}, True, "% high"),
        ({"sd": 0.13}, True, "interval holds"),
        ({"patients": 25, "bias": 0.1}, None, "30 patients"),
        ({"patients": 30, "bias": 0.025, "sd": 0.05, "shared_sd": 0.1}, False, "no need"),
    ],
)
def test_it_is_advised_for_a_gap_that_matters_and_is_beyond_chance(site, advised, words):
    found = judged(**site)
    assert found.advised is advised
    assert words in found.reason
