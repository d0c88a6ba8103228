"""Data in NONMEM's layout: one row for each dose or result, with the patient's covariates beside it."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from wardcast.errors import InputError
from wardcast.inference.subjects import DoseRecord, Steps, Subject
from wardcast.ingest.tables.delimited import Row, RowError, Table
from wardcast.ingest.tables.values import quoted

REQUIRED = ("ID", "TIME", "DV")
OPTIONAL = ("AMT", "EVID", "MDV", "CMT", "RATE", "DUR", "II", "ADDL", "SS", "CENS", "DVID", "C")
MAX_ROWS = 1_000_000  # counting each dose that ADDL implies
MAX_CATEGORIES = 20

_ALIASES = {"SUBJECT": "ID", "SUBJID": "ID", "AMOUNT": "AMT", "CONC": "DV", "GFR": "egfr", "EGFR": "egfr"}
_ALIASES |= dict.fromkeys(("TINF", "DURATION", "INFDUR", "INFTIME", "TINFUSION", "INFUSION DURATION"), "DUR")
_ALIASES |= {"INFUSION RATE": "RATE"}
_LIKE_AN_INFUSION = re.compile(
    r"(dose|iv)?(dur|duration|rate|t?inf|[dr][12])(time|dur|rate|length|h|hrs?|hours?|min|mins|minutes|[muμ]?c?g|ml|per)*"
    r"|.*infus.*"
)
_MISSING = frozenset([".", "na", "n/a", "#n/a", "nan", "null", "-"])
_MISSING_COVARIATE = re.compile(r"-99(\.0*)?")
_CLOCK = re.compile(r"(\d+):([0-5]\d)")
_ROUNDING = 0.02
_MOMENT = 2.0**-20
_INSTANT = 1e-9  # keeps rows with one time in the order of the file
_RESULT, _DOSE, _OTHER, _RESET, _RESET_AND_DOSE = range(5)


class Data(NamedTuple):
    subjects: list[Subject]
    notes: list[str]


@dataclass
class _Patient:
    results: list[tuple[float, float, float]] = field(default_factory=list)
    doses: list[DoseRecord] = field(default_factory=list)
    covariates: dict[str, list[tuple[float, float | str]]] = field(default_factory=lambda: defaultdict(list))
    clock: float = -np.inf  # the TIME of their last row
    now: float = -np.inf
    offset: float = 0.0  # added to TIME once a reset has restarted TIME


def read_nonmem(path: Path, carry_covariates: Literal["forward", "backward"] = "forward") -> Data:
    """Every other column is a covariate, named in lower case. A column of text gives one like `sex=male` for each text.

    Any bad row is refused, since an estimate from part of the data would look like one from all of it.
    """
    table, is_spaced = _open(path)
    reader = _Reader([name for name in table.columns if name not in REQUIRED + OPTIONAL], carry_covariates)
    if "AMT" not in table.columns:
        raise InputError(f"{path} has no column AMT. Add it, with each dose on a row of its own.")
    if {"RATE", "DUR"}.isdisjoint(table.columns):
        for name in reader.columns:
            if _LIKE_AN_INFUSION.fullmatch(re.sub(r"[\W_]", "", name.casefold())):
                raise InputError(
                    f"{path}: column {quoted(name)} looks like an infusion's length or rate. Name it DUR or RATE, in "
                    "the units of TIME and AMT. If it is a covariate, give it another name."
                )
    try:
        for row in table:
            if is_spaced and len(row.cells) < len(table.columns) and not _is_comment(row):
                raise RowError(row.line, "a cell is missing. Between spaces, write . for an empty one.")
            reader.read(row)
        return reader.finish()
    except RowError as error:
        raise InputError(f"{path}, {error}", error.field) from None


def _open(path: Path) -> tuple[Table, bool]:
    """The table, and whether spaces separate its cells, as NONMEM also allows."""
    table = partial(Table, path, REQUIRED, (*OPTIONAL, "egfr"), aliases=_ALIASES, keep_others=True)
    try:
        return table(), False
    except InputError:
        with suppress(InputError):
            spaced = table(separators=" ")
            if not any("," in name for name in spaced.columns):
                return spaced, True
        raise


def _is_comment(row: Row) -> bool:
    return row.text("C").casefold() not in ("", "0", *_MISSING) or row.text("ID").startswith(("#", "@"))


def _number(row: Row, column: str) -> float | None:
    return None if row.text(column).casefold() in _MISSING else row.number(column)


def _code(row: Row, column: str, allowed: range) -> int | None:
    if (value := _number(row, column)) is None:
        return None
    if not value.is_integer() or int(value) not in allowed:
        raise RowError(row.line, f"{value:g} is not a whole number from {allowed[0]} to {allowed[-1]:,}.", column)
    return int(value)


def _infusion_length(row: Row, amount: float) -> float:
    """From RATE or DUR, or 0 for a bolus. A RATE of -2 is NONMEM's sign that the length is given elsewhere."""
    rate, duration = _number(row, "RATE") or 0.0, _number(row, "DUR") or 0.0
    if duration < 0:
        raise RowError(row.line, "an infusion's length cannot be negative.", "DUR")
    if rate < 0 and not (rate == -2 and duration):
        raise RowError(row.line, "an infusion needs its rate as a number above zero, or its length in DUR.", "RATE")
    if rate > 0 and duration and abs(amount / rate - duration) > _ROUNDING * duration:
        cause = f"AMT and RATE give a length of {amount / rate:g}, and this is {duration:g}. Keep one of them."
        raise RowError(row.line, cause, "DUR")
    return amount / rate if rate > 0 else duration


class _Reader:
    def __init__(self, covariates: list[str], carry: str) -> None:
        self.columns, self.carry = covariates, carry
        self.dates = [name for name in covariates if name.upper() in ("DATE", "DAT1", "DAT2", "DAT3")]
        self.below_limit = [name for name in covariates if name.upper() in ("BLQ", "BQL", "BLOQ")]
        self.patients: dict[str, _Patient] = defaultdict(_Patient)
        self.not_numbers: dict[str, RowError] = {}
        self.first_endpoint: tuple[int | None, str] | None = None
        self.rows = self.left_out = 0

    def read(self, row: Row) -> None:
        if _is_comment(row):
            self.left_out += 1
            return
        self._count(row, 1)
        patient = self.patients[row.need("ID", row.text).removesuffix(".0")]
        amount = _number(row, "AMT") or 0.0
        kind = _code(row, "EVID", range(5))
        kind = (
            kind
            if kind is not None
            else _DOSE
            if amount or (_number(row, "SS") and _number(row, "RATE") and _number(row, "DV") is None)
            else _RESULT
        )
        if amount < 0 or (amount > 0 and kind not in (_DOSE, _RESET_AND_DOSE)):
            raise RowError(row.line, "a dose needs an amount above zero, and EVID 1 or 4.", "AMT")
        before = patient.now
        self._advance(row, patient, restarts=kind >= _RESET)
        if kind == _RESULT:
            self._add_result(row, patient)
        elif kind != _OTHER:
            self._add_doses(row, patient, amount, reset=kind >= _RESET)
        self._add_covariates(row, patient, patient.now if self.carry == "forward" else before + _INSTANT / 2)

    def _count(self, row: Row, more: int) -> None:
        self.rows += more
        if self.rows > MAX_ROWS:
            raise RowError(row.line, f"a file may have at most {MAX_ROWS:,} rows, counting the doses that ADDL adds.")

    def _advance(self, row: Row, patient: _Patient, restarts: bool) -> None:
        hours = _CLOCK.fullmatch(row.text("TIME"))
        if hours and self.dates:
            raise RowError(row.line, f"a time of day beside {self.dates[0]} is not read. Give elapsed hours.", "TIME")
        clock = int(hours[1]) + int(hours[2]) / 60 if hours else row.need("TIME", row.number)
        if clock < patient.clock:
            if not restarts:
                cause = f"{clock:g} is before this patient's last row, at {patient.clock:g}. Sort by ID, then TIME."
                raise RowError(row.line, cause, "TIME")
            patient.offset += patient.clock - clock
        patient.clock, patient.now = clock, max(clock + patient.offset, patient.now + _INSTANT)

    def _add_result(self, row: Row, patient: _Patient) -> None:
        missing = _code(row, "MDV", range(2))
        if missing or (value := _number(row, "DV")) is None:
            if missing == 0:
                raise RowError(row.line, "there is no result. Fill it in, or set MDV to 1.", "DV")
            return
        endpoint = _code(row, "CMT", range(100)), row.text("DVID")
        self.first_endpoint = self.first_endpoint or endpoint
        if endpoint != self.first_endpoint:
            raise RowError(row.line, "the results differ in CMT or DVID. Keep one kind, and set MDV to 1 for the rest.")
        censored = _code(row, "CENS", range(-1, 2)) or 0
        for column in self.below_limit:
            if not censored and row.text(column).casefold() in ("1", "1.0", "y", "yes", "true"):
                cause = "this result is below the limit. Give the limit as DV with CENS 1, or set MDV to 1."
                raise RowError(row.line, cause, column)
        patient.results.append((patient.now, value, -censored))

    def _add_doses(self, row: Row, patient: _Patient, amount: float, reset: bool) -> None:
        duration, interval = _infusion_length(row, amount), _number(row, "II") or 0.0
        more, steady = _code(row, "ADDL", range(MAX_ROWS)) or 0, _code(row, "SS", range(2))
        if steady and not amount and not interval and (rate := _number(row, "RATE") or 0.0) > 0:
            # A constant infusion that has run for ever, and ends here.
            amount, duration, interval = rate * _MOMENT, _MOMENT, _MOMENT
        if steady and duration > interval > 0:
            raise RowError(row.line, "an infusion at steady state cannot last longer than its interval.", "II")
        if interval and not steady and _number(row, "ADDL") is None:
            cause = "an interval alone does not say how many doses were given. Add ADDL or SS, or empty it."
            raise RowError(row.line, cause, "II")
        if (more or steady) and interval <= 0:
            raise RowError(row.line, "ADDL and SS need the interval between doses.", "II")
        if not amount and not reset and _number(row, "AMT") is None:
            raise RowError(row.line, "the dose has no amount. Fill it in.", "AMT")
        self._count(row, more)
        if reset or steady:
            patient.doses = [dose for dose in patient.doses if dose.time < patient.now]
        dose = DoseRecord(patient.now, amount, _code(row, "CMT", range(100)) or 1, duration)
        patient.doses.append(dose._replace(steady_interval=interval if steady else 0.0, reset=reset))
        # An implied dose comes after any row with the same time.
        patient.doses += [dose._replace(time=dose.time + n * interval + 1000 * _INSTANT) for n in range(1, more + 1)]

    def _add_covariates(self, row: Row, patient: _Patient, since: float) -> None:
        for column in self.columns:
            if not (text := row.text(column).casefold()) or text in _MISSING or _MISSING_COVARIATE.fullmatch(text):
                continue
            try:
                value: float | str = row.need(column, row.number)
            except RowError as error:
                self.not_numbers.setdefault(column, RowError(error.line, error.cause, column))
                value = unicodedata.normalize("NFKC", text).casefold().strip(". \0")
            history = patient.covariates[column]
            if not history or history[-1][1] != value:
                history.append((since, value))

    def finish(self) -> Data:
        notes = [f"Rows left out as comments: {self.left_out:,}."] if self.left_out else []
        codings: list[tuple[str, str, Callable[[float | str], float]]] = []
        for column in self.columns:
            seen = {value for patient in self.patients.values() for _, value in patient.covariates[column]}
            texts = sorted(value for value in seen if isinstance(value, str))
            if not texts:
                codings.append((column.casefold(), column, float))
            elif len(texts) == len(seen) <= MAX_CATEGORIES:
                codings += [(f"{column.casefold()}={text}", column, _indicator(text)) for text in texts]
            elif column == "egfr" or column.casefold() == "sodium":
                raise self.not_numbers[column]
            else:
                notes.append(f"Column {quoted(column)} cannot be a covariate ({self.not_numbers[column]})")
        if codings:
            notes.append(f"Columns read as covariates: {', '.join(dict.fromkeys(quoted(c) for _, c, _ in codings))}.")
        subjects = []
        for name, patient in self.patients.items():
            if patient.results:
                times, observed, censoring = np.array(patient.results).T
                covariates = {
                    coded: Steps([time for time, _ in history], [code(value) for _, value in history])
                    for coded, column, code in codings
                    if (history := patient.covariates[column])
                }
                subjects.append(Subject(name, times, observed, sorted(patient.doses), covariates, None, censoring))
        if without := len(self.patients) - len(subjects):
            notes.append(f"Patients left out for having no result: {without:,}.")
        return Data(subjects, notes)


def _indicator(text: str) -> Callable[[float | str], float]:
    return lambda value: float(value == text)
