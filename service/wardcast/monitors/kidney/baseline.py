"""The results that a patient's baseline creatinine came from, so that a reader can judge it."""

from statistics import median

from wardcast.record.kidney.criteria import NHS_RECENT_WINDOW, NHS_YEAR_WINDOW, RATIO_WINDOW
from wardcast.record.kidney.staging import INJURY_FOLLOWED_FOR, Status
from wardcast.record.results import Result
from wardcast.record.timeline import Timeline


def baseline_results(timeline: Timeline, status: Status) -> list[Result]:
    if status.finding is None or status.latest is None:
        return []
    baseline, latest = status.finding.baseline, status.latest.time
    first_staged = latest - INJURY_FOLLOWED_FOR - RATIO_WINDOW
    known = timeline.results("creatinine", since=first_staged - NHS_YEAR_WINDOW)
    if status.finding.basis != "median of the past year":
        return [each for each in known if each.value == baseline and each.time < latest and each.bound <= 0][-1:]
    known = [result for result in known if result.bound <= 0 and result.time <= latest]

    def year_before(time: float) -> list[Result]:
        return [result for result in known if NHS_RECENT_WINDOW <= time - result.time < NHS_YEAR_WINDOW]

    # An injury keeps the baseline of its first result, and so does a patient who arrived with one.
    week = (result.time for result in known if latest - result.time <= RATIO_WINDOW)
    years = (
        year_before(time) for time in (latest, *([status.injury.time] if status.injury else []), next(week, latest))
    )
    return next((year for year in years if year and median(r.value for r in year) == baseline), year_before(latest))
