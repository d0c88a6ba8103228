import pytest

from tests.builders import lab, patient, timeline
from wardcast.record.state import ClinicalState


def state(*events, conditions=""):
    return ClinicalState.of(timeline([patient(conditions=conditions.split(";") if conditions else []), *events], 48))


@pytest.mark.parametrize(
    "written",
    [
        *["on dialysis for the past 3 years", "hemodialysis, non-compliant", "history of ESRD on HD", "ESRD, Tx HD"],
        *["ESRD on HD, not a transplant candidate", "ESRD, no residual function", "ESRD, transplant declined"],
        *["no diabetes, on peritoneal dialysis", "ESRD on HD with acute pancreatitis"],
    ],
)
def test_words_about_something_else_do_not_cancel_dialysis(written):
    assert state(conditions=written).kidney.dialysis == "chronic"


@pytest.mark.parametrize(
    "written",
    [
        *["h/o dialysis", "never needed dialysis", "may need dialysis", "r/o ESRD", "no longer on dialysis"],
        *["ESRD;not on dialysis", "ESRD, conservative management", "not on HD", "dialysis not required"],
    ],
)
def test_dialysis_that_is_denied_past_or_only_planned_is_none(written):
    assert not state(conditions=written).on_dialysis


@pytest.mark.parametrize(
    ("written", "transplanted"),
    [
        *[(each, True) for each in ("no acute allograft rejection", "without kidney transplant rejection", "no GVHD")],
        *[(each, True) for each in ("history of liver transplant", "failed kidney transplant, awaiting transplant")],
        *[(each, False) for each in ("transplant candidate", "listed for kidney transplant", "no prior transplant")],
    ],
)
def test_a_transplant_counts_unless_it_is_itself_denied_or_still_to_come(written, transplanted):
    assert bool(state(conditions=written).terms("transplant")) == transplanted


def test_a_doubtful_result_can_lower_the_egfr_that_rules_read_and_never_raise_it():
    assert state(lab(0, 20, "egfr"), lab(9, 80, "egfr", status="preliminary")).egfr == 20
    assert state(lab(0, 80, "egfr"), lab(9, 20, "egfr", status="preliminary")).egfr == 20
    assert state(lab(0, 3.2, "creatinine"), lab(9, 1.0, "creatinine", status="preliminary")).egfr < 20
    assert state(lab(0, 20, "egfr"), lab(9, 80, "egfr")).egfr == 80
