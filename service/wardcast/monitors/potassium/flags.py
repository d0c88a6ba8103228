"""The flags that the potassium monitor can raise, and the range that results are held against."""

from wardcast.monitors.engine.flags import OVERDUE as OVERDUE
from wardcast.monitors.engine.flags import FlagType
from wardcast.monitors.engine.measured import OutOfRange
from wardcast.monitors.potassium.settings import PotassiumSettings
from wardcast.record.readings import Limit
from wardcast.record.state import ARRHYTHMIC, LOWERING, RAISING

HIGH = FlagType("hyperkalemia_measured", "measured", "high", names_drugs=RAISING)
LOW = FlagType("hypokalemia_measured", "measured", "low", names_drugs=(*LOWERING, *ARRHYTHMIC, "insulin"))
PREDICTED_HIGH = FlagType("hyperkalemia_predicted", "predicted", "high", withholdable=True)
PREDICTED_LOW = FlagType("hypokalemia_predicted", "predicted", "low", withholdable=True)
REBOUND = FlagType("recheck_rebound", "measured", "high")
KIDNEY_UNKNOWN = FlagType("kidney_function_unknown", "test_due", withholdable=True, test="creatinine")
DUPLICATE = FlagType("duplicate_order", "order")
UNCONFIRMED = FlagType("drug_unconfirmed", "order")
OUT_OF_SCOPE = FlagType("outside_model_scope", "scope")
FLAGS = (
    HIGH,
    LOW,
    PREDICTED_HIGH,
    PREDICTED_LOW,
    REBOUND,
    OVERDUE,
    KIDNEY_UNKNOWN,
    DUPLICATE,
    UNCONFIRMED,
    OUT_OF_SCOPE,
)


def ranges(settings: PotassiumSettings) -> tuple[OutOfRange, OutOfRange]:
    """The high end, and the low one. What to do depends on the patient's drugs, so `measured.py` says that."""
    margin = settings.linger_margin
    high = OutOfRange(
        HIGH, "potassium", Limit("high", settings.high), {}, settings.critical_high, lingers_within=margin
    )
    low = OutOfRange(
        LOW, "potassium", Limit("low", settings.low), {}, settings.critical_low, settings.warning_low, False, margin
    )
    return high, low
