"""Whether an empirical model, paired with the adaptive forecaster, does better than it does alone.

Each learner sees the out-of-fold forecast and what else was known at the cutoff, and is scored on the forecaster's own
five folds. Its training forecasts come from fits that saw the held-out fold, which can only favour the learner.
"""

import sys
from pathlib import Path

import numpy as np
from scipy.special import logit
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from wardcast.analysis.backtest.cohort import CohortStay, read_cohort
from wardcast.analysis.backtest.predictions import BacktestPrediction
from wardcast.analysis.backtest.replay import replay_stay
from wardcast.analysis.calibration.calibrate import calibrate
from wardcast.monitors.potassium.monitor import PotassiumMonitor
from wardcast.record.timeline import Timeline
from wardcast.record.times import DAY, HOUR

COHORT = Path(__file__).resolve().parents[2] / "shared/data/cohort/events.csv"
USUAL = {"potassium": 4, "creatinine": 1, "urea_nitrogen": 20, "bicarbonate": 24, "glucose": 130, "magnesium": 2}
DRUG_CLASSES = ("potassium_salt", "loop_diuretic", "insulin", "heparin")


def features(stay: CohortStay, made: BacktestPrediction) -> list[float]:
    timeline, forecast, time = Timeline(stay.record, made.cutoff.timestamp()), made.forecast, made.time.timestamp()
    potassium = timeline.results("potassium")
    row = [logit(forecast.p_hyperkalemia), *np.log([forecast.predicted, forecast.upper / forecast.lower])]
    row += [(time - potassium[-1].time) / HOUR, np.log(len(potassium)), bool(timeline.procedures("dialysis"))]
    row += [timeline.patient.age_years or 65, timeline.patient.sex == "male"]
    for analyte, usual in USUAL.items():
        levels = np.log([max(result.value, 0.1) for result in timeline.results(analyte)[-2:]] or [usual])
        row += [levels[-1], levels[-1] - levels[0]]
    return row + [bool(timeline.doses(timeline.drugs(name), time - DAY, time - 1)) for name in DRUG_CLASSES]


def main(events: Path) -> None:
    cohort = read_cohort(events, None)
    forecasters = calibrate(cohort, PotassiumMonitor(), events.name).forecasters
    pairs = [(stay, made) for stay in cohort.stays() for made in replay_stay(stay, forecasters[stay.patient_id])]
    table = np.array([features(*pair) for pair in pairs], dtype=float)
    folds = np.array([forecasters[stay.patient_id].monitor.model_file.source for stay, _ in pairs])
    observed, last, alone, risk = np.array(
        [(made.observed, made.last_value, made.forecast.predicted, made.forecast.p_hyperkalemia) for _, made in pairs]
    ).T
    split = {"groups": folds, "cv": LeaveOneGroupOut()}

    def folds_won(loss: np.ndarray, loss_alone: np.ndarray) -> int:
        return sum(loss[folds == fold].sum() < loss_alone[folds == fold].sum() for fold in set(folds))

    trees = HistGradientBoostingRegressor(
        loss="absolute_error", learning_rate=0.03, max_iter=150, max_depth=4, min_samples_leaf=40, random_state=0
    )
    ridge = make_pipeline(StandardScaler(), RidgeCV(np.logspace(0, 4, 9)))
    print(f"Alone: MAE ratio {abs(alone - observed).mean() / abs(last - observed).mean():.3f}")
    for name, learner in {"Boosted trees": trees, "Ridge regression": ridge}.items():
        error = abs(alone * np.exp(cross_val_predict(learner, table, np.log(observed / alone), **split)) - observed)
        won = folds_won(error, abs(alone - observed))
        print(f"{name}: MAE ratio {error.mean() / abs(last - observed).mean():.3f}, better in {won} of 5 folds")

    high = observed > 5.5
    logistic = make_pipeline(StandardScaler(), LogisticRegression(C=0.1))
    paired = cross_val_predict(logistic, table, high, method="predict_proba", **split)[:, 1]
    for name, chance in {"Alone": risk, "Logistic regression": paired}.items():
        skill = 1 - ((chance - high) ** 2).mean() / high.var()
        print(f"{name}: high results' AUROC {roc_auc_score(high, chance):.3f}, Brier skill {skill:.3f}")
    won = folds_won((paired - high) ** 2, (risk - high) ** 2)
    print(f"Logistic regression's Brier score is better in {won} of 5 folds")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else COHORT)
