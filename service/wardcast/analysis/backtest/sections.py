"""The backtest's report."""

from collections.abc import Collection, Sequence

from wardcast.analysis.backtest import figures
from wardcast.analysis.backtest.cohort import Cohort
from wardcast.analysis.backtest.predictions import BacktestPrediction
from wardcast.analysis.backtest.replay import DRUG_SUBGROUPS
from wardcast.analysis.backtest.summary import BacktestSummary
from wardcast.analysis.report import Section

STAYS_OF_EACH_KIND = 2
MOST_TARGETS_IN_AN_EXAMPLE = 40

_PROTOCOL = (
    "Each potassium result is forecast from the last round (00:00 or 11:00) before it was collected, with the labs "
    "reported by then. The last value is the latest potassium known at that round. AFE is the geometric mean of "
    "predicted over observed, AAFE the same without sign, and PPE the mean absolute error in percent. Brier skill is "
    "the gain over always stating the overall rate."
)
_ALERTS = (
    "A patient-day counts if it has a target, and has one alert if any of its targets is flagged. Risks are for the "
    "moment of each sample. The service flags on the worst hour ahead, so it flags somewhat more often."
)


def report_sections(summary: BacktestSummary, cohort: Cohort, stay_ids: Collection[str] = ()) -> list[Section]:
    """`stay_ids` are the encounters, or the patients, to draw. By default a few are chosen."""
    scorer, model = summary.scorer, summary.model
    alerts: list[object] = [_ALERTS]
    for name, side in scorer.sides.items():
        alerts += [summary.flags(name), *([figures.alert_burden(scorer, name, model)] if side.events.any() else [])]
    calibration = (
        f"Targets are grouped by their forecast risk, and groups of fewer than {figures.FEWEST_IN_BAND} are left out. "
        "A calibrated forecast lies on the dotted line."
    )
    exposure = "A target is in a drug's subgroup if a dose was given or scheduled in the 48 h before the sample."
    return [
        Section("Accuracy", [_PROTOCOL, summary.errors(), figures.agreement(scorer, model)]),
        Section("Alerts against events caught", alerts),
        Section("Calibration", [calibration, figures.calibration(scorer)]),
        Section("Subgroups", [exposure, *summary.subgroups]),
        _single_stays(summary, cohort, stay_ids),
    ]


def _single_stays(summary: BacktestSummary, cohort: Cohort, stay_ids: Collection[str]) -> Section:
    stays: dict[tuple[str, str], list[BacktestPrediction]] = {}
    for prediction in summary.predictions:
        stays.setdefault((prediction.patient_id, prediction.encounter_id), []).append(prediction)
    if stay_ids:
        chosen = [key for key in stays if any(name in stay_ids for name in key)]
        choice = "The stays that were asked for, where they have a target."
    else:
        chosen = _examples(stays, summary)
        choice = (
            "Stays with the most targets on spironolactone, the most high results and the most low ones. Each forecast "
            "dates from the round before its sample, and has not seen the results since."
        )
    drawn = [
        figures.single_stay(stay, stays[patient_id, encounter_id], summary.scorer.thresholds)
        for patient_id, encounter_id in chosen
        for stay in cohort.stays_of(patient_id)
        if stay.encounter_id == encounter_id
    ]
    return Section("Single stays", [choice, *drawn])


def _examples(
    stays: dict[tuple[str, str], list[BacktestPrediction]], summary: BacktestSummary
) -> list[tuple[str, str]]:
    """Chosen by what happened, never by how well it was forecast. Very long stays make a crowded chart."""
    limits = summary.scorer.thresholds

    def interest(targets: Sequence[BacktestPrediction]) -> tuple[int, ...]:
        return (
            sum(DRUG_SUBGROUPS["spironolactone"] in p.subgroups for p in targets),
            sum(p.observed > limits.high_mmol_l for p in targets),
            sum(p.observed < limits.low_mmol_l for p in targets),
        )

    counts = {key: (len(targets) <= MOST_TARGETS_IN_AN_EXAMPLE, interest(targets)) for key, targets in stays.items()}
    chosen: list[tuple[str, str]] = []
    for kind in range(3):
        ranked = sorted(((fits, count[kind], key) for key, (fits, count) in counts.items()), reverse=True)
        chosen += [key for *_, key in ranked if key not in chosen][:STAYS_OF_EACH_KIND]
    return chosen
