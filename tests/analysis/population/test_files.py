import numpy as np
import pytest

from tests.population_cohorts import BOLUS, bolus_model
from wardcast.analysis.population.nonmem import read_nonmem
from wardcast.analysis.population.registry import MODELS
from wardcast.analysis.population.spec import read_spec, write_spec
from wardcast.analysis.population.study import default_spec, run_study
from wardcast.errors import InputError
from wardcast.inference.simulation import population_predictions

SPEC = 'model = "bolus"\nerror = { additive = 1 }\n[parameters.v]\ntypical = 10\n[parameters.cl]\ntypical = 1\n'


@pytest.fixture
def saved(tmp_path):
    def save(*lines):
        (tmp_path / "file").write_text("\n".join(lines), encoding="utf-8")
        return tmp_path / "file"

    return save


def levels(path):
    return np.concatenate(population_predictions(bolus_model(), BOLUS, read_nonmem(path).subjects))


def test_rows_with_one_time_happen_in_the_files_order(saved):
    assert levels(saved("ID,TIME,AMT,DV", "1,0,.,0", "1,0,100,.", "1,0,.,5")) == pytest.approx([0, 5])


def test_spaces_may_separate_the_cells(saved):
    expected = levels(saved("ID,TIME,AMT,DV", "1,0,100,.", "1,12,.,1"))
    assert levels(saved("  ID  TIME   AMT  DV ", "   1     0   100   . ", "# late", "1 12 . 1")) == expected


@pytest.mark.parametrize(
    ("columns", "cells"), [("DUR", "4"), ("TINF", "4"), ("Duration", "4"), ("RATE,DUR", "-2,4"), ("RATE,DUR", "25,4")]
)
def test_an_infusions_length_means_the_same_as_its_rate(saved, columns, cells):
    expected = levels(saved("ID,TIME,AMT,DV,RATE", "1,0,100,.,25", "1,2,.,1"))
    assert levels(saved(f"ID,TIME,AMT,DV,{columns}", f"1,0,100,.,{cells}", "1,2,.,1")) == expected
    assert levels(saved("ID,TIME,AMT,DV", "1,0,100,.", "1,2,.,1")) > 1.5 * expected


@pytest.mark.parametrize(
    ("columns", "cells", "cause"),
    [
        ("RATE,DUR", "50,4", "column DUR: AMT and RATE give a length of 2"),
        ("DUR", "-1", "cannot be negative"),
        *((name, "4", "Name it DUR or RATE") for name in ("DUR (h)", "RATE (mg/h)", "INFUSION_TIME", "D1", "inf_min")),
        ("II", "12", "column II: an interval alone"),
        ("II,SS,ADDL", "12,0,.", "column II: an interval alone"),
    ],
)
def test_a_dose_whose_timing_is_in_doubt_is_refused(saved, columns, cells, cause):
    with pytest.raises(InputError, match=cause):
        read_nonmem(saved(f"ID,TIME,AMT,DV,{columns}", f"1,0,100,.,{cells}", "1,2,.,1"))


def test_a_covariate_is_not_taken_for_an_infusion(saved):
    (subject,) = read_nonmem(saved("ID,TIME,AMT,DV,HEART_RATE,INFANT", "1,0,9,,70,0", "1,2,,1,70,0")).subjects
    assert subject.covariates.keys() == {"heart_rate", "infant"}


def test_minus_99_is_a_missing_covariate(saved):
    (subject,) = read_nonmem(saved("ID,TIME,AMT,DV,WT", "1,0,9,,70", "1,2,,1,-99")).subjects
    assert subject.covariates["wt"].values == [70]


def test_zeros_before_the_first_dose_do_not_derail_a_fit(saved):
    levels = {1: (9, 5.5, 2), 2: (7, 3, 1.2), 3: (11, 8, 3.1), 4: (8, 6, 2.9)}
    rows = [
        row
        for name, found in levels.items()
        for row in [f"{name},0,,0", f"{name},0,100,", *(f"{name},{1 + 5 * n},,{dv}" for n, dv in enumerate(found))]
    ]
    data = read_nonmem(saved("ID,TIME,AMT,DV", *rows))
    study = run_study(default_spec("bolus", data.subjects), data, profile=False, simulations=20)
    assert study.notes == ["Results left out for being zero before any dose: 4."]
    assert study.diagnostics.observed.tolist() == [dv for found in levels.values() for dv in found]


def test_addl_doses_equal_listed_ones_and_follow_a_sample_at_their_time(saved):
    listed = levels(saved("ID,TIME,AMT,DV", "1,0,100,", "1,12,,1", "1,12,100,", "1,24,100,", "1,40,,1"))
    assert levels(saved("ID,TIME,AMT,II,ADDL,DV", "1,0,100,12,2,", "1,12,,,,1", "1,40,,,,1")) == pytest.approx(listed)


def test_a_reset_empties_the_body_and_may_turn_the_clock_back(saved):
    found = levels(saved("ID,TIME,EVID,AMT,II,ADDL,DV", "1,0,1,100,3,5,", "1,2,0,,,,1", "1,0,4,100,,,", "1,2,0,,,,1"))
    assert found[1] == pytest.approx(found[0])


def test_levels_from_one_sampling_time_still_give_sensible_starting_values(saved):
    subjects = read_nonmem(saved("ID,TIME,AMT,DV", "1,0,100,", "1,6,,5", "2,0,100,", "2,6,,5")).subjects
    assert 5 < default_spec("bolus", subjects).values["v"] < 20


def test_only_rows_that_are_results_are_fitted(saved):
    rows = ["C,#ID,TIME,EVID,MDV,AMT,DV,CENS", ".,1,0,1,1,9,0,0", "C,1,1,0,0,0,99,0", ".,1,2,0,1,0,98,0"]
    data = read_nonmem(saved(*rows, ".,1,3,2,1,0,97,0", ".,1,4:30,0,0,0,0.5,1", ".,2,0,1,1,9,0,0"))
    (subject,) = data.subjects
    assert (subject.times.tolist(), subject.observed.tolist(), subject.censoring.tolist()) == ([4.5], [0.5], [-1])
    assert data.notes == ["Rows left out as comments: 1.", "Patients left out for having no result: 1."]


@pytest.mark.parametrize(("carry", "expected"), [("forward", [70, 70, 60]), ("backward", [70, 60, 60])])
def test_covariates_are_carried_between_rows(saved, carry, expected):
    path = saved("ID;TIME;AMT;DV;WT;Sex", "1;0;9;;70;Male", "1;2;;4,5;NA;", "1;6;;3,5;60;", "2;1;;1,5;50;female")
    first = read_nonmem(path, carry).subjects[0]
    assert first.covariates["wt"].at([2, 4, 6]).tolist() == expected
    assert (first.covariates["sex=male"].values, first.covariates["sex=female"].values) == ([1], [0])
    assert first.observed.tolist() == [4.5, 3.5]


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["ID,TIME,AMT,DV", "1,5,9,", "1,4,,1"], "line 3, column TIME: 4 is before"),
        (["ID,TIME,AMT,DV", "1,0,9,", "1,4,,BLQ"], "line 3, column DV: 'BLQ' is not a number"),
        (["ID,TIME,AMT,DV,EVID", "1,0,9,,0"], "EVID 1 or 4"),
        (["ID,TIME,AMT,DV,EVID", "1,0,,,1"], "no amount"),
        (["ID,TIME,AMT,DV,EVID", "1,0,NA,,1"], "no amount"),
        (["ID,DATE,TIME,AMT,DV", "1,1,8:00,9,", "1,2,9:00,,1"], "time of day beside DATE"),
        (["ID,TIME,AMT,DV,BLQ", "1,0,9,,0", "1,9,,0.1,1"], "line 3, column BLQ"),
        (["ID TIME AMT DV WT", "1 0 9 . 70", "1 2 4 70"], "line 3: a cell is missing"),
        (["ID,TIME,AMT,DV,ADDL", "1,0,9,,3"], "column II"),
        (["ID,TIME,AMT,DV,RATE", "1,0,9,,-2"], "column RATE"),
        (["ID,TIME,AMT,DV,II,SS", "1,0,9,,12,2"], "column SS"),
        (["ID,TIME,AMT,DV,II,ADDL", "1,0,,1,,", "1,0,9,,1,999999"], "at most 1,000,000 rows"),
        (["ID,TIME,AMT,DV,DVID", "1,1,,3,cp", "1,2,,3,pca"], "differ in CMT or DVID"),
        (["ID,TIME,DOSE,DV", "1,1,9,3"], "no column AMT"),
    ],
)
def test_a_row_that_cannot_be_followed_is_refused_with_its_cause(saved, lines, message):
    with pytest.raises(InputError, match=message):
        read_nonmem(saved(*lines))


@pytest.mark.parametrize("name", MODELS)
def test_each_template_suits_its_model_and_survives_being_written(name, tmp_path):
    spec = read_spec(MODELS[name].template)
    write_spec(spec, tmp_path / "again.toml")
    assert set(spec.parameters) == set(MODELS[name].structure.parameters)
    assert read_spec(tmp_path / "again.toml") == spec


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (SPEC + "between_patient = 0.1", "parameters.cl.between_patient: no such setting"),
        (SPEC + "between_patients = 0,1", "not valid TOML.*line 7"),
        (SPEC + "between_patients = { value = 3, upper = 2 }", "3 must lie between"),
        (SPEC.replace("bolus", "bolos"), "Choose one of bolus"),
    ],
)
def test_a_fault_in_a_specification_is_named(saved, text, message):
    with pytest.raises(InputError, match=message):
        read_spec(saved(text))


@pytest.mark.parametrize(("setting", "expected"), [("", [1, 1, 2]), ("occasions = 24\n", [0, 2, 2])])
def test_occasions_come_from_a_column_or_from_the_clock(saved, setting, expected):
    subjects = read_nonmem(saved("ID,TIME,AMT,DV,OCC", "1,1,,1,1", "1,50,,1,1", "1,60,,1,2")).subjects
    (subject,) = read_spec(saved(setting + SPEC + "between_occasions = 0.1")).with_occasions(subjects)
    assert subject.occasions.at(subject.times).tolist() == expected


def test_an_infusion_may_be_at_steady_state(saved):
    many = levels(saved("ID,TIME,AMT,DV,RATE,II,ADDL", "1,0,100,.,50,12,60", "1,723,.,1"))
    assert levels(saved("ID,TIME,AMT,DV,RATE,II,SS", "1,0,100,.,50,12,1", "1,3,.,1")) == pytest.approx(many)
    long = levels(saved("ID,TIME,AMT,DV,RATE", "1,0,5000,.,5", "1,1003,.,1"))
    assert levels(saved("ID,TIME,AMT,DV,RATE,II,SS", "1,9,0,.,5,0,1", "1,12,.,1")) == pytest.approx(long, rel=1e-5)
