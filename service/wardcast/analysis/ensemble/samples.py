"""A site's table of troughs, read and checked."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from itertools import islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from wardcast.errors import InputError
from wardcast.inference.residual import Array
from wardcast.ingest.tables.delimited import Row, RowError, Table
from wardcast.ingest.tables.values import parse_time, quoted
from wardcast.monitors.tacrolimus.ensemble.features import CLEARANCE, DOSE, FEATURES, TROUGH, completed
from wardcast.monitors.tacrolimus.genotype import is_nonexpresser

MAX_ROWS = 20_000
SIMULATED_ID = "sim-"
OUTCOME = "trough_ng_ml"
REQUIRED = ("patient_id", "date", OUTCOME, DOSE)
OPTIONAL = tuple(name for name in FEATURES if name not in (DOSE, CLEARANCE))
MEASURES = {OUTCOME: TROUGH} | {name: f for name, f in FEATURES.items() if f.unit and name != CLEARANCE}
_OTHER_NAMES = {
    "patient_id": ("patient",),
    "date": ("time", "collected_at", "sample_date"),
    OUTCOME: ("trough", "concentration", "tacrolimus"),
    DOSE: ("daily_dose", "total_daily_dose"),
    "cyp3a5": ("genotype",),
    "wuzhi": ("wzc",),
    "days_on_treatment": ("days", "dosing_time"),
    "albumin_g_l": ("albumin", "alb"),
    "creatinine_clearance_ml_min": ("creatinine_clearance", "ccr", "crcl"),
    "neutrophils_10e9_l": ("neutrophils", "neutrophils_10_9_l", "ne"),
    "urea_mmol_l": ("urea",),
    "indirect_bilirubin_umol_l": ("indirect_bilirubin", "ibil"),
    "total_bilirubin_umol_l": ("total_bilirubin", "tbil"),
    "hemoglobin_g_l": ("hemoglobin", "haemoglobin", "hgb"),
    "age_years": ("age",),
    "sex": ("gender",),
    "creatinine_umol_l": ("creatinine",),
    "weight_kg": ("weight",),
    "height_cm": ("height",),
}
_NO_VALUE = frozenset(["", "na", "n/a", "#n/a", "nan", "null", "unknown", "-"])
_SEXES = {"male": 1.0, "m": 1.0, "female": 0.0, "f": 0.0, "other": None}


@dataclass(frozen=True)
class Samples:
    """One entry a trough. Patients are numbered, so that no identifier goes further than the reader."""

    patients: NDArray[np.intp]
    dates: NDArray[np.datetime64]
    troughs: Array
    values: Array
    """By (sample, feature), in the order of `FEATURES`, with NaN for a gap."""
    simulated: bool

    def __len__(self) -> int:
        return len(self.troughs)

    def __getitem__(self, which: NDArray[np.bool_] | NDArray[np.intp]) -> "Samples":
        return Samples(self.patients[which], self.dates[which], self.troughs[which], self.values[which], self.simulated)

    @property
    def patient_count(self) -> int:
        return len(np.unique(self.patients))

    def columns(self, features: Sequence[str]) -> Array:
        return self.values[:, [list(FEATURES).index(name) for name in features]]


def read_samples(path: Path) -> tuple[Samples, list[str]]:
    """The samples, in an order that does not depend on the file's, and notes on what was skipped."""
    aliases = {alias: name for name, others in _OTHER_NAMES.items() for alias in others}
    table = Table(path, REQUIRED, OPTIONAL, aliases=aliases)
    rows = list(islice(table, MAX_ROWS + 1))
    if not rows:
        raise InputError(f"{path} has a header but no rows. Add a row for each trough.")
    if len(rows) > MAX_ROWS:
        raise InputError(f"{path} has more than {MAX_ROWS:,} rows. Keep the newest.")
    try:
        cells = [_cells(row) for row in rows]
        _check_units(rows, cells)
        keys = [(row.need("patient_id", row.text).casefold(), _date(row, table)) for row in rows]
    except InputError as error:
        raise InputError(f"{path}, {error}", error.field) from None

    entries = [(*key, read[OUTCOME], *completed(read).values()) for key, read in zip(keys, cells, strict=True)]
    distinct = [entry for _, entry in sorted({repr(entry): entry for entry in entries}.items())]
    ids, dates, troughs = zip(*(entry[:3] for entry in distinct), strict=True)
    samples = Samples(
        np.unique(ids, return_inverse=True)[1],
        np.array(dates, dtype="datetime64[D]"),
        np.array(troughs),
        np.array([entry[3:] for entry in distinct]),
        simulated=all(name.startswith(SIMULATED_ID) for name in ids),
    )
    remarks = []
    if table.ignored:
        remarks.append(f"Columns that the trainer does not know were ignored: {', '.join(table.ignored)}.")
    if repeats := len(entries) - len(distinct):
        remarks.append(f"Rows that repeat another were counted once: {repeats}.")
    return samples, remarks


def _cells(row: Row) -> dict[str, float | None]:
    def filled(column: str) -> bool:
        return row.text(column).casefold() not in _NO_VALUE

    read = {
        name: row.need(name, row.number) if name in REQUIRED else row.number(name) if filled(name) else None
        for name in MEASURES
    }
    return read | {
        "cyp3a5": row.parse("cyp3a5", _genotype) if filled("cyp3a5") else None,
        "sex": row.parse("sex", _sex) if filled("sex") else None,
        "wuzhi": float(filled("wuzhi") and bool(row.boolean("wuzhi"))),
    }


def _genotype(text: str) -> float:
    if (nonexpresser := is_nonexpresser(text)) is None:
        raise InputError(f"{quoted(text)} is not a CYP3A5 genotype. Write *1/*1, *1/*3 or *3/*3, or leave it empty.")
    return float(nonexpresser)


def _sex(text: str) -> float | None:
    if text.casefold() not in _SEXES:
        raise InputError(f"{quoted(text)} is not a sex. Write female, male or other, or leave it empty.")
    return _SEXES[text.casefold()]


def _date(row: Row, table: Table) -> date:
    def parse(text: str) -> date:
        try:
            return date.fromisoformat(text)
        except ValueError:
            if text.isdigit():
                raise InputError(f"{quoted(text)} is a number, and not a date. Write it like 2026-03-02.") from None
        return parse_time(text if ":" in text else f"{text} 00:00", lambda: table.formats("date")).date()

    return row.need("date", lambda column: row.parse(column, parse))


def _check_units(rows: list[Row], cells: list[dict[str, float | None]]) -> None:
    for name, measure in MEASURES.items():
        values = np.array([math.nan if read[name] is None else read[name] for read in cells])
        if np.isnan(values).all():
            continue
        median, (low, high) = np.nanmedian(values), measure.usual_median
        if not low <= median <= high:
            raise InputError(
                f"column {name}: the median is {median:g}, where in {measure.unit} it would be {low:g} to {high:g}. "
                f"It looks like another unit: convert the column to {measure.unit}.",
                name,
            )
        low, high = measure.possible
        if len(odd := np.flatnonzero((values < low) | (values > high))):
            cause = f"{values[odd[0]]:g} is outside {low:g} to {high:g} {measure.unit}. Check the value and its unit."
            raise RowError(rows[odd[0]].line, cause, name)
