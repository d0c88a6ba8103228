"""A patient's chart, for any monitor: results and the forecast, then doses, then kidney function."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime, time, timedelta
from textwrap import shorten

from wardcast.monitors.engine.assessment import Assessment, UsedDose
from wardcast.monitors.engine.curve import Point
from wardcast.monitors.engine.listing import used_doses, used_result
from wardcast.monitors.hemoglobin.history import transfusions
from wardcast.record import wording
from wardcast.record.results import Result
from wardcast.record.state import ClinicalState
from wardcast.record.times import DAY, HOUR
from wardcast.services.forecasts.page_data import ChartData
from wardcast.web.drawing.plot import BAND, BLUE, GREY, INK, RED, TEAL, Panel, Plot, Series, Symbol
from wardcast.web.wording import Clock, amount, heading, words

Span = tuple[float, float]

SHORTEST_PAST = 2 * DAY
LONGEST_WITH_DIALYSIS = 28 * DAY
MOST_TICKS = 9
MOST_LARGE_MARKS = 50
LABEL_SHARE = 0.045
"""Of the chart's width: the room that one label needs."""
EARLIER = "#75818d"
REGIMEN_LINES = (
    ("#1a7f37", (8, 4)),
    ("#c2570c", (2, 3)),
    ("#7a3fb0", (10, 3, 2, 3)),
    ("#b4237a", (4, 4)),
    ("#7a6200", (14, 4)),
)
DOSE_MARKS: dict[str, tuple[Symbol, bool]] = {
    "given": ("square", True),
    "assumed": ("square", False),
    "planned": ("diamond", False),
}


def patient_plot(chart_data: ChartData, regimens: Mapping[str, Assessment], clock: Clock) -> Plot:
    about, assessment, now = chart_data.about, chart_data.assessment, chart_data.timeline.as_of
    earliest = now - about.chart_history_hours * HOUR
    results = chart_data.timeline.results(*about.analytes, since=earliest)
    start = min(results[0].time if results else earliest, now - SHORTEST_PAST)
    end = max([now + assessment.horizon_hours * HOUR, *(point.time.timestamp() for point in assessment.trajectory)])
    span = start - 0.07 * (end - start), end + 0.01 * (end - start)
    limits = {"Low": assessment.limits.low, "High": assessment.limits.high}
    if baseline := assessment.details.get("baseline_mg_dl"):
        limits = {"Baseline": baseline}  # the reference range matters only to a patient with none
    main = Panel(
        f"{heading(about.analytes[0])}, {assessment.unit}".rstrip(", "),
        290,
        [
            *_forecast(assessment, clock),
            *_regimens(regimens, clock),
            _earlier(chart_data, span, clock),
            *_results(ClinicalState.of(chart_data.timeline), results, about.analytes[0], span, clock),
        ],
        [(level, f"{name} {wording.level(level)}") for name, level in limits.items() if level is not None],
        floor=0,
    )
    return Plot(
        description=f"{about.title} of patient {chart_data.patient_id}: results, forecast and doses",
        span=span,
        ticks=_midnights(span, clock),
        panels=[
            main,
            *_doses(chart_data, span, clock),
            *_procedures(chart_data, span, clock),
            *_kidney_function(chart_data, span, clock),
        ],
        now=now,
        ahead="Cannot assess" if assessment.risk is None else "",
    )


def caption(chart_data: ChartData, clock: Clock) -> list[tuple[str, str]]:
    """The caption that makes the image safe to read outside the page: patient, time, flags and evidence."""
    assessment = chart_data.assessment
    return [
        (f"{chart_data.patient_id} · {chart_data.about.title} · as of {clock.stamp()}", INK),
        *([("The patient has died.", INK)] if ClinicalState.of(chart_data.timeline).has_died else []),
        *(
            (flag.title, GREY) if flag.caveat else (f"{flag.severity.capitalize()}: {flag.title}", RED)
            for flag in assessment.flags
        ),
        (assessment.model.evidence, GREY),
    ]


def _line(name: str, points: Sequence[Point], clock: Clock, with_usual_care: bool = False) -> Series:
    expected = [point.usual if with_usual_care else point for point in points]
    levels = [each.median for each in expected]
    hovers = [
        f"{name}\n{clock.when(point.time)}: {each.median:.1f} ({each.lower:.1f} to {each.upper:.1f})"
        for point, each in zip(points, expected, strict=True)
    ]
    return Series(name, "line", [point.time.timestamp() for point in points], levels, BLUE, hovers=hovers)


def _is_untreated(assessment: Assessment) -> bool:
    return any(point.if_untreated is not None for point in assessment.trajectory)


def _forecast(assessment: Assessment, clock: Clock) -> Iterator[Series]:
    points = assessment.trajectory
    median = _line("Forecast", points, clock)
    bounds = [(point.lower, point.upper) for point in points]
    if len(points) == 1:
        yield replace(median, name="Forecast, with its 90% interval", kind="ranges", bounds=bounds)
    else:
        yield replace(median, name="90% interval", kind="band", colour=BAND, bounds=bounds, hovers=())
    if _is_untreated(assessment):
        yield replace(_line("If untreated", points, clock), colour=INK)
        yield replace(_line("Expected with usual treatment", points, clock, with_usual_care=True), dash=(6, 3))
    elif len(points) > 1:
        yield median


def _regimens(regimens: Mapping[str, Assessment], clock: Clock) -> Iterator[Series]:
    for (name, forecast), (colour, dash) in zip(regimens.items(), REGIMEN_LINES, strict=False):
        label = f"{name}, if otherwise untreated" if _is_untreated(forecast) else name
        yield replace(_line(label, forecast.trajectory, clock), colour=colour, dash=dash)


def _earlier(chart_data: ChartData, span: Span, clock: Clock) -> Series:
    scores = [score for score in chart_data.scores if score.collected_at.timestamp() >= span[0]]
    return Series(
        "Earlier forecast",
        "ranges",
        [score.collected_at.timestamp() for score in scores],
        [score.median for score in scores],
        EARLIER,
        bounds=[(score.lower, score.upper) for score in scores],
        filled=False,
        hovers=[f"Forecast of {clock.when(s.as_of)}\n{s.median:.1f} ({s.lower:.1f} to {s.upper:.1f})" for s in scores],
    )


def _results(
    state: ClinicalState, results: Sequence[Result], main_analyte: str, span: Span, clock: Clock
) -> Iterator[Series]:
    written = [f"{result.comparator or ''}{wording.level(result.value)}" for result in results]
    labels = _spaced([result.time for result in results], written, span)
    groups: dict[tuple[str, Symbol], list[int]] = {}
    for index, result in enumerate(results):
        kind: tuple[str, Symbol] = ("Result", "circle")
        if result.hemolyzed:
            kind = "Hemolysed", "x"
        elif result.analyte != main_analyte:
            kind = heading(result.analyte), "diamond"
        groups.setdefault(kind, []).append(index)
    for (name, symbol), own in groups.items():
        yield Series(
            name,
            "marks",
            [results[index].time for index in own],
            [results[index].value for index in own],
            INK,
            symbol=symbol,
            labels=[labels[index] for index in own],
            label_side="left",
            hovers=[
                f"{clock.when(results[i].time)}: {written[i]} {results[i].unit} "
                + (used_result(state, results[i]).note or "")
                for i in own
            ],
        )


def _doses(chart_data: ChartData, span: Span, clock: Clock) -> Iterator[Panel]:
    timeline = chart_data.timeline
    charted_or_planned, assumed = used_doses(
        timeline, timeline.doses(timeline.drugs(*chart_data.about.drug_classes), *span)
    )
    doses = sorted([*charted_or_planned, *assumed], key=lambda dose: dose.time)
    drugs = sorted({dose.drug for dose in doses}, reverse=True)
    labelled: list[tuple[UsedDose, str]] = []
    for drug in drugs:
        own = [dose for dose in doses if dose.drug == drug]
        sizes = [f"{amount(dose.amount)} {dose.unit or ''}".strip() for dose in own]
        changes = [size if size != before else "" for size, before in zip(sizes, ["", *sizes], strict=False)]
        labelled += zip(own, _spaced([dose.time.timestamp() for dose in own], changes, span), strict=True)
    series, crowded = [], max(Counter(dose.drug for dose in doses).values(), default=0) > MOST_LARGE_MARKS
    for status, (symbol, filled) in DOSE_MARKS.items():
        marks = [(dose, label) for dose, label in labelled if dose.status == status]
        series.append(
            Series(
                f"Dose {status}",
                "marks",
                [dose.time.timestamp() for dose, _ in marks],
                [drugs.index(dose.drug) for dose, _ in marks],
                BLUE if status == "planned" else GREY,
                symbol=symbol,
                filled=filled,
                size_px=4 if crowded else 8,
                labels=[label for _, label in marks],
                label_side="right",
                hovers=[
                    f"{heading(d.drug)} {amount(d.amount)} {d.unit}, {status}\n{clock.when(d.time)}" for d, _ in marks
                ],
            )
        )
    if drugs:
        yield Panel(
            "Doses", 32 * len(drugs) + 6, series, rows=[shorten(words(drug), 22, placeholder="…") for drug in drugs]
        )


def _procedures(chart_data: ChartData, span: Span, clock: Clock) -> Iterator[Panel]:
    """What moves a level and is no dose. Over months, dialysis is routine and would only fill the row."""
    timeline, rows = chart_data.timeline, {}
    rows["transfusion"] = transfusions(timeline, span[0])
    for code in ["bleeding", *(["dialysis"] if span[1] - span[0] < LONGEST_WITH_DIALYSIS else [])]:
        rows[code] = [each.start for each in timeline.procedures(code) if each.start >= span[0]]
    rows = {name: times for name, times in rows.items() if times}
    series = [
        Series(
            heading(name),
            "marks",
            times,
            [row] * len(times),
            TEAL if name == "dialysis" else RED,
            symbol="x" if name == "bleeding" else "circle",
            hovers=[f"{heading(name)}\n{clock.when(at)}" for at in times],
        )
        for row, (name, times) in enumerate(rows.items())
    ]
    if rows:
        yield Panel("Events", 24 * len(rows) + 6, series, rows=list(rows))


def _kidney_function(chart_data: ChartData, span: Span, clock: Clock) -> Iterator[Panel]:
    if shown := [egfr for egfr in chart_data.timeline.kidney_function_since(span[0]) if egfr.time >= span[0]]:
        times, values = [egfr.time for egfr in shown], [egfr.value for egfr in shown]
        written = [str(int(value)) for value in values]
        hovers = [f"{clock.when(at)}: eGFR {value}" for at, value in zip(times, written, strict=True)]
        marks = Series("", "marks", times, values, TEAL, labels=_spaced(times, written, span), hovers=hovers)
        series = [Series("", "line", times, values, TEAL), marks]
        yield Panel("eGFR, mL/min/1.73 m²", 64, series, least_range=max(2.2 * (max(values) - min(values)), 24), floor=0)


def _spaced(times: Sequence[float], labels: Sequence[str], span: Span) -> list[str]:
    """The labels, blank where a later one needs the room."""
    kept, taken_at = [], math.inf
    for at, label in zip(reversed(times), reversed(labels), strict=True):
        fits = bool(label) and taken_at - at >= LABEL_SHARE * (span[1] - span[0])
        kept.append(label if fits else "")
        taken_at = at if fits else taken_at
    return kept[::-1]


def _midnights(span: Span, clock: Clock) -> list[tuple[float, str]]:
    first, days = clock.local(span[0]).date(), math.ceil((span[1] - span[0]) / DAY)
    step = next((step for step in (1, 2, 3) if days <= step * MOST_TICKS), 7 * math.ceil(days / 7 / MOST_TICKS))
    starts = (datetime.combine(first + timedelta(days=day), time(), clock.zone) for day in range(1, days + 1, step))
    return [(start.timestamp(), f"{start.day} {start:%b}") for start in starts if start.timestamp() <= span[1]]
