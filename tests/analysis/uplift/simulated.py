"""A simulated trial, in which alerts help patients over 65 and harm the others."""

import numpy as np

from wardcast.analysis.uplift.trial import TrialData, TrialFeature


def simulated(size=600, seed=0, benefit=15.0, harm=8.0, probability=0.5):
    random = np.random.default_rng(seed)
    age, creatinine = random.integers(30, 95, size).astype(float), random.uniform(1, 3, size).round(2)
    chance = np.broadcast_to(probability, size)
    alerted = random.random(size) < chance
    y = 10 * creatinine + random.normal(0, 8, size) + alerted * np.where(age > 65, -benefit, harm)
    return TrialData(
        ids=np.arange(size).astype(str),
        features=(TrialFeature("age"), TrialFeature("creatinine")),
        x=np.column_stack([age, np.where(random.random(size) < 0.1, np.nan, creatinine)]),
        alerted=alerted,
        y=y.round(2),
        carried_forward=np.zeros(size, dtype=bool),
        probability=chance,
        actions={"drug_stopped": (random.random(size) < 0.2 + 0.5 * alerted * (age > 65)).astype(float)},
    )


def export(trial):
    """The trial as the service exports it."""
    columns = zip(trial.alerted, trial.probability, trial.y, *trial.x.T, trial.actions["drug_stopped"], strict=True)
    rows = [
        f"{order},{'sent' if sent else 'silent'},{p:g},{y:g},{age:g},{creatinine:g},{done:g}".replace("nan", "")
        for order, (sent, p, y, age, creatinine, done) in enumerate(columns, 1)
    ]
    return "\n".join(["order,arm,probability,outcome,x_age,x_creatinine,action_drug_stopped", *rows]) + "\n"
