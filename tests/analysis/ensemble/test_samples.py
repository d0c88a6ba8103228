from datetime import date

import numpy as np
import pytest

from tests.analysis.ensemble.cohorts import samples_from
from wardcast.analysis.ensemble.samples import read_samples
from wardcast.analysis.ensemble.simulated import simulated_rows
from wardcast.analysis.ensemble.study import split
from wardcast.errors import InputError

ROWS = simulated_rows(70, seed=0)


@pytest.mark.parametrize(
    ("column", "factor", "unit"),
    [
        ("albumin_g_l", 0.1, "g/L"),
        ("daily_dose_mg", 1000, "mg"),
        ("daily_dose_mg", 1 / 70, "mg"),
        ("trough_ng_ml", 0.001, "ng/mL"),
        ("creatinine_umol_l", 1 / 88.4, "µmol/L"),
        ("total_bilirubin_umol_l", 1 / 17.1, "µmol/L"),
        ("urea_mmol_l", 2.8, "mmol/L"),
        ("neutrophils_10e9_l", 1000, "×10⁹/L"),
        ("height_cm", 0.01, "cm"),
        ("weight_kg", 2.2, "kg"),
    ],
)
def test_a_column_in_another_unit_is_named(tmp_path, column, factor, unit):
    with pytest.raises(InputError, match=f"column {column}.*convert the column to {unit}"):
        samples_from([row | {column: row[column] and row[column] * factor} for row in ROWS], tmp_path)


@pytest.mark.parametrize(
    "fault",
    [{"albumin_g_l": 3.4}, {"cyp3a5": "1"}, {"sex": "2"}, {"trough_ng_ml": None}, {"date": "soon"}, {"patient_id": ""}],
)
def test_a_bad_cell_is_named_with_its_line(tmp_path, fault):
    with pytest.raises(InputError, match=f"line 4, column {next(iter(fault))}"):
        samples_from([*ROWS[:2], ROWS[2] | fault, *ROWS[3:]], tmp_path)


def test_a_missing_column_is_named(tmp_path):
    with pytest.raises(InputError, match="lacks daily_dose_mg"):
        samples_from([{name: cell for name, cell in row.items() if name != "daily_dose_mg"} for row in ROWS], tmp_path)


def test_too_few_patients_or_no_later_period_is_named(tmp_path):
    with pytest.raises(InputError, match=r"Too few patients.*from 20 patients"):
        split(samples_from(ROWS[:60], tmp_path), None, 0)
    with pytest.raises(InputError, match="later period"):
        split(samples_from([row | {"date": date(2024, 1, 1)} for row in ROWS], tmp_path), None, 0)


def test_a_spreadsheets_spelling_is_read(tmp_path):
    path = tmp_path / "table.csv"
    path.write_text(
        "Patient;Date;Trough;Daily dose;Genotype;ALB;Age;Sex;Weight;Creatinine;Remark\n"
        + "A;31.01.2024;6,5;3;*3/*3;NA;68;F;72;88,4;well\n" * 2
    )
    samples, remarks = read_samples(path)
    assert (samples.troughs.tolist(), samples.dates.tolist()) == ([6.5], [date(2024, 1, 31)])
    read = samples.columns(["clearance_l_h", "creatinine_clearance_ml_min", "albumin_g_l"])[0]
    assert read == pytest.approx([21.343, 61.2, np.nan], abs=1e-3, nan_ok=True)
    assert "Remark" in remarks[0]
    assert "counted once: 1" in remarks[1]


def test_a_bun_column_is_not_taken_for_urea_since_its_usual_unit_looks_alike(tmp_path):
    path = tmp_path / "table.csv"
    path.write_text("patient,date,trough,daily dose,BUN,Neutrophils (10^9/L)\nA,2024-01-31,6.5,3,13,4.2\n")
    samples, remarks = read_samples(path)
    assert samples.columns(["urea_mmol_l", "neutrophils_10e9_l"])[0] == pytest.approx([np.nan, 4.2], nan_ok=True)
    assert "BUN" in remarks[0]


def test_the_order_of_rows_does_not_matter(tmp_path):
    np.testing.assert_array_equal(samples_from(ROWS, tmp_path).values, samples_from(ROWS[::-1], tmp_path).values)


def test_no_patient_is_in_two_sets_and_the_later_period_is_later(tmp_path):
    samples = samples_from(ROWS, tmp_path)
    training, test, later, _, dropped = split(samples, None, 0)
    assert training.patient_count + test.patient_count + later.patient_count == samples.patient_count
    assert len(training) + len(test) + len(later) + dropped == len(samples)
    assert max(training.dates.max(), test.dates.max()) < later.dates.min()
