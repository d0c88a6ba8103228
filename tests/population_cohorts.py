"""Simulated cohorts for population estimation."""

import numpy as np

from wardcast.analysis.population.registry import MODELS
from wardcast.inference.compartments import OneCompartment
from wardcast.inference.model import PopulationModel
from wardcast.inference.simulation import simulate_cohort
from wardcast.inference.subjects import DoseRecord, Steps, Subject, constant

BOLUS = OneCompartment(oral=False)
POTASSIUM = MODELS["potassium"].structure


def fixed(value):
    return {"value": value, "fixed": True}


def bolus_model(cl=None, v=None, **rest):
    return PopulationModel.model_validate(
        {
            "parameters": {
                "cl": {"typical": 2, "between_patients": 0.05} | (cl or {}),
                "v": {"typical": 20, "between_patients": 0.04} | (v or {}),
            },
            "error": {"proportional": 0.01},
        }
        | rest
    )


def bolus_cohort(model, patients=60, seed=1):
    """Three daily doses, each an occasion with three levels. Clearance of creatinine changes from day to day."""
    random, days = np.random.default_rng(seed), [0.0, 24.0, 48.0]
    times = np.add.outer(days, [1, 8, 22]).ravel()
    designs = [
        Subject(
            str(number),
            times,
            np.ones_like(times),
            [DoseRecord(day, 100) for day in days],
            {
                "weight": constant(random.uniform(40, 120)),
                "crcl": Steps(days, random.uniform(30, 130, 3)),
                "noise": constant(random.normal()),
            },
            Steps(days, [1, 2, 3]),
        )
        for number in range(patients)
    ]
    return simulate_cohort(model, BOLUS, designs, seed=seed)


def potassium_model(between_patients, between_occasions, error):
    typical = {"k_intake": 0.08, "na_intake": 100 / 1440, "v_ecf": 15000, "mr": 1, "hyperaldo": 0.1}
    parameters = {
        name: {
            "typical": fixed(value),
            "between_patients": between_patients.get(name),
            "between_occasions": between_occasions.get(name),
        }
        for name, value in typical.items()
    }
    return PopulationModel.model_validate({"parameters": parameters, "error": {"proportional": error}})


def potassium_cohort(model, patients, seed):
    """Nine days in occasions of three, with two results a day, and spironolactone from the third day."""
    random, times = np.random.default_rng(seed), np.arange(0.0, 216, 12)
    designs = [
        Subject(
            str(number),
            times,
            np.ones_like(times),
            [DoseRecord(hours, mg) for mg in [random.choice([25, 50, 100])] for hours in range(50, 216, 24)],
            {"egfr": constant(random.uniform(25, 100))},
            Steps([0, 66, 138], [1, 2, 3]),
        )
        for number in range(patients)
    ]
    return simulate_cohort(model, POTASSIUM, designs, seed=seed)
