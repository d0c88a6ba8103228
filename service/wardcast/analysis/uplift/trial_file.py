"""A trial from a delimited file. One bad cell stops the reading, as dropping patients could bias the comparison."""

import math
import re
from collections import Counter
from dataclasses import replace
from datetime import UTC
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from wardcast.analysis.uplift.layouts import PUBLISHED, Layout, snake_case
from wardcast.analysis.uplift.trial import Mask, TrialData, TrialFeature
from wardcast.errors import InputError
from wardcast.inference.residual import Array
from wardcast.ingest.tables.delimited import Row, RowError, Table
from wardcast.ingest.tables.values import parse_boolean, parse_number, parse_time, quoted

MAX_ROWS = 100_000
MAX_FEATURES = 200
MAX_LEVELS = 20
LARGEST_VALUE = 1e12
IMPLAUSIBLE_IMBALANCE_SD = 5

_GAPS = frozenset(["", "nan", "na", "n/a", "#n/a", "null", "\\n", ".", "-", "–", "?"])
_YES_OR_NO = frozenset(["true", "false", "yes", "no"])
_ARMS = dict.fromkeys(["sent", "alert", "alerted", "treated", "treatment", "intervention"], True) | dict.fromkeys(
    ["silent", "control", "usual care", "usual_care"], False
)
_STARTS_AS_NUMBER = re.compile(r"[<>=≤≥~+−-]*\s*[.,]?\d")


class TrialFile(NamedTuple):
    trial: TrialData
    layout: Layout
    notes: list[str]


def read_trial(path: Path, **options: Any) -> TrialFile:
    """`options` are fields of `Layout`. They amend that of a published trial if the file has its columns."""
    layout = next((layout for layout in PUBLISHED if _has_columns(path, layout)), Layout())
    if "outcome" in options:
        options.setdefault("rise_from", None)
    layout = replace(layout, **options)
    try:
        table = Table(
            path, layout.required, ["alert_code", *([] if layout.probability else ["probability"])], keep_others=True
        )
    except InputError as error:
        hint = " Other columns can be named with --order, --arm, --outcome and --covariate."
        raise InputError(f"{error}{hint if 'header' in str(error) else ''}") from None
    layout = layout.resolved(table.columns)
    rows = list(islice(table, MAX_ROWS + 1))
    if len(rows) > MAX_ROWS:
        raise InputError(f"{path} has more than {MAX_ROWS:,} rows. Analyse a shorter period.")
    rows, notes = _selected(rows, layout)
    if not rows:
        raise InputError(f"{path} has no patient with an outcome to analyse. {' '.join(notes)}".strip())
    trial = _trial(_by_enrolment(rows, layout, table), layout)
    blank = [name for name in layout.covariates if all(_is_gap(row, name) for row in rows)]
    return TrialFile(trial, layout, notes + ([f"Always blank, so not used: {', '.join(blank)}."] if blank else []))


def _has_columns(path: Path, layout: Layout) -> bool:
    try:
        Table(path, layout.required, keep_others=True)
    except InputError:
        return False
    return True


def _selected(rows: list[Row], layout: Layout) -> tuple[list[Row], list[str]]:
    notes = []
    for column, value in layout.where:
        kept = [row for row in rows if _is(row, column, value)]
        notes.append(f"Rows left out because {column} is not {value}: {len(rows) - len(kept):,}.")
        rows = kept
    needed = layout.rise_from or layout.outcome
    if unknown := [row for row in rows if _is_gap(row, needed)]:
        by_arm = Counter(row.text(layout.arm).casefold() for row in unknown)
        arms = ", ".join(f"{count:,} in arm {quoted(arm)}" for arm, count in sorted(by_arm.items())[:3])
        notes.append(f"Rows left out because {needed} is blank: {len(unknown):,} ({arms}).")
    return [row for row in rows if not _is_gap(row, needed)], notes


def _by_enrolment(rows: list[Row], layout: Layout, table: Table) -> list[Row]:
    def position(row: Row) -> tuple[str, float]:
        text = row.need(layout.order, row.text)
        if not re.search(r"\d[-/. ]\w+[-/., ]+\d|:|^\w+ \d\d?, \d{4}", text):
            return "a number", row.need(layout.order, row.number)
        clock = "" if ":" in text else " 00:00"
        formats = partial(table.formats, layout.order)
        time = row.need(layout.order, partial(row.parse, parser=lambda cell: parse_time(cell + clock, formats)))
        kind = "a time with an offset" if time.tzinfo else "a time with no offset"
        return kind, time.replace(tzinfo=time.tzinfo or UTC).timestamp()

    positions = {row.line: position(row) for row in rows}
    first_kind = positions[rows[0].line][0]
    for line, (kind, _) in positions.items():
        if kind != first_kind:
            raise RowError(line, f"this is {kind}, but the first row has {first_kind}. Use one form.", layout.order)
    ids = {row.line: row.text(layout.id) if layout.id else "" for row in rows}
    seen: set[str] = set()
    for line, name in ids.items():
        if name and name in seen:
            raise RowError(line, f"{quoted(name)} is there twice. Keep one row for each patient.", layout.id)
        seen.add(name)
    return sorted(rows, key=lambda row: (positions[row.line][1], len(ids[row.line]), ids[row.line]))


def _trial(rows: list[Row], layout: Layout) -> TrialData:
    if len(layout.covariates) > MAX_FEATURES:
        raise InputError(f"There may be at most {MAX_FEATURES} covariates. Name fewer with --covariate.")
    if len({_unprefixed(name, "x_") for name in layout.covariates}) < len(layout.covariates):
        raise InputError("Two covariates have the same name but for x_ before it. Rename one.")
    features = {feature: values for name in layout.covariates for feature, values in _features(rows, name).items()}
    if not 0 < len(features) <= MAX_FEATURES:
        raise InputError(f"The covariates must give 1 to {MAX_FEATURES} filled columns, counting each text level.")
    if layout.aged_over_90 and TrialFeature("age") in features:
        features[TrialFeature("age")][_numbers(rows, layout.aged_over_90) == 1] = 90
    y, outcome = _numbers(rows, layout.outcome), layout.outcome
    carried_forward = np.isnan(y)
    if layout.rise_from:
        start = _numbers(rows, layout.rise_from)
        _require(rows, start > 1 / LARGEST_VALUE, layout.rise_from, "a rise can be measured only from above zero.")
        y, outcome = 100 * np.fmax(0, y / start - 1), f"rise from {layout.rise_from} to {outcome}, %"
    alerted = _arms(rows, layout)
    codes = np.array([row.text("alert_code") for row in rows])
    _require(rows, codes == codes[0], "alert_code", "a file holds the trial of one alert.")
    return TrialData(
        ids=np.array([row.text(layout.id or layout.order) for row in rows]),
        features=tuple(features),
        x=np.column_stack(list(features.values())),
        alerted=alerted,
        y=-y if layout.higher_is_better else y,
        carried_forward=carried_forward,
        probability=_probabilities(rows, layout.probability, alerted) if layout.probability else None,
        actions={_unprefixed(name, "action_"): _done(rows, name) for name in layout.actions},
        outcome=f"minus {outcome}" if layout.higher_is_better else outcome,
        alert_code=str(codes[0]) or None,
    )


def _features(rows: list[Row], column: str) -> dict[TrialFeature, Array]:
    name = _unprefixed(column, "x_")
    texts = [None if _is_gap(row, column) else row.text(column).casefold() for row in rows]
    filled = [text for text in texts if text]
    numeric = sum(text in _YES_OR_NO or bool(_STARTS_AS_NUMBER.match(text)) for text in filled)
    if numeric > len(filled) / 2:
        return {TrialFeature(name): _numbers(rows, column)}
    if len(levels := sorted(set(filled))) > MAX_LEVELS:
        raise InputError(f"{quoted(column)} holds more than {MAX_LEVELS} different texts. Group them, or leave it out.")
    return {
        TrialFeature(name, level): np.array(
            [math.nan if text is None else text == level for text in texts], dtype=float
        )
        for level in levels
    }


def _arms(rows: list[Row], layout: Layout) -> Mask:
    def usual(text: str) -> bool:
        try:
            return _ARMS[text.casefold()] if text.casefold() in _ARMS else parse_boolean(text.replace(",", "."))
        except InputError:
            raise InputError(f"{quoted(text)} is no known arm. Write sent or silent, or use --alerted.") from None

    if layout.alerted is None:
        return np.array([row.need(layout.arm, partial(row.parse, parser=usual)) for row in rows])
    alerted = np.array([_is(row, layout.arm, layout.alerted) for row in rows])
    arms = {row.need(layout.arm, row.text).casefold() for row in rows}
    if len(arms) != 2 or not alerted.any():
        found = ", ".join(map(quoted, sorted(arms)[:4]))
        raise InputError(f"{layout.arm} must hold {quoted(layout.alerted)} and one other value, but holds {found}.")
    return alerted


def _probabilities(rows: list[Row], column: str, alerted: Mask) -> Array:
    chance = _numbers(rows, column)
    is_random = (chance >= 0.001) & (chance <= 0.999)
    _require(rows, is_random, column, "a randomised patient's chance of an alert lies between 0.001 and 0.999.")
    if abs(np.sum(alerted - chance)) > IMPLAUSIBLE_IMBALANCE_SD * math.sqrt(np.sum(chance * (1 - chance))):
        raise InputError(
            f"{alerted.mean():.0%} of patients were alerted, but {column} says {chance.mean():.0%}. "
            "It must hold the chance of an alert, and the file must hold both arms whole."
        )
    return chance


def _done(rows: list[Row], column: str) -> Array:
    done = _numbers(rows, column)
    _require(rows, np.isnan(done) | np.isin(done, [0, 1]), column, "an action is 1, 0 or blank.")
    return done


def _numbers(rows: list[Row], column: str) -> Array:
    def read(row: Row) -> float | None:
        if _is_gap(row, column):
            return None
        return row.boolean(column) if row.text(column).casefold() in _YES_OR_NO else row.number(column)

    values = np.array([read(row) for row in rows], dtype=float)
    _require(rows, ~(abs(values) > LARGEST_VALUE), column, f"a value may be at most {LARGEST_VALUE:g} in size.")
    return values


def _require(rows: list[Row], holds: Mask, column: str, rule: str) -> None:
    if not holds.all():
        row = rows[int(np.argmin(holds))]
        raise RowError(row.line, f"{quoted(row.text(column))} cannot be used: {rule}", column)


def _is(row: Row, column: str, value: str) -> bool:
    """Whether the cell holds this text, or this number however it is spelled."""
    if row.text(column).casefold() == value.casefold():
        return True
    try:
        return row.number(column) == parse_number(value)
    except InputError:
        return False


def _is_gap(row: Row, column: str) -> bool:
    return row.text(column).casefold() in _GAPS


def _unprefixed(column: str, prefix: str) -> str:
    return snake_case(column).removeprefix(prefix) if snake_case(column).startswith(prefix) else column
