"""The erythropoiesis-stimulating agents, and their doses as the models take them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wardcast.inference.residual import Array
from wardcast.record.schedule import Dose
from wardcast.record.times import DAY

ESA = "esa"
WEEK = 7 * DAY
EPOETIN, DARBEPOETIN, METHOXY_PEG = "epoetin", "darbepoetin", "methoxy_peg_epoetin_beta"


class Dosing(NamedTuple):
    """Doses of one agent, in its own unit and in time order. Days count from the start of the history."""

    days: Array
    amounts: Array
    subcutaneous: Array
    """1 under the skin, and 0 by vein or with no route stated."""

    @classmethod
    def of(cls, doses: Sequence[Dose], start: float) -> "Dosing":
        rows = [((dose.time - start) / DAY, dose.amount, dose.route == "subcutaneous") for dose in doses]
        return cls(*np.array(rows, dtype=float).reshape(-1, 3).T.copy())

    def then(self, later: "Dosing") -> "Dosing":
        return Dosing(*(np.concatenate(pair) for pair in zip(self, later, strict=True)))


def doubt_about(dose: Dose) -> str | None:
    """Why the models cannot take this dose, if they cannot."""
    if dose.amount is None:
        return "is of unknown size"
    if dose.amount < dose.drug.smallest_dose:
        return f"is only {dose.amount:g} {dose.drug.unit}, too little for a whole dose"
    if dose.route not in (None, "iv", "subcutaneous"):
        return "has a route that is neither intravenous nor subcutaneous"
    return None
