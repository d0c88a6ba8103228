"""The flags that the potassium monitor can raise, and the range that results are held against."""

from wardcast.monitors.engine.flags import FlagType
from wardcast.monitors.engine.measured import OutOfRange
from wardcast.monitors.potassium.settings import PotassiumSettings
from wardcast.record.readings import Limit

HIGH = FlagType("hyperkalemia_measured", "measured", "high")
LOW = FlagType("hypokalemia_measured", "measured", "low")
PREDICTED_HIGH = FlagType("hyperkalemia_predicted", "predicted", "high", withholdable=True)
PREDICTED_LOW = FlagType("hypokalemia_predicted", "predicted", "low", withholdable=True)
REBOUND = FlagType("recheck_rebound", "measured", "high")
OVERDUE = FlagType("lab_overdue", "test_due", withholdable=True)
KIDNEY_UNKNOWN = FlagType("kidney_function_unknown", "test_due", withholdable=True, test="creatinine")
DUPLICATE = FlagType("duplicate_order", "order")
OUT_OF_SCOPE = FlagType("outside_model_scope", "scope")
FLAGS = (HIGH, LOW, PREDICTED_HIGH, PREDICTED_LOW, REBOUND, OVERDUE, KIDNEY_UNKNOWN, DUPLICATE, OUT_OF_SCOPE)


def ranges(settings: PotassiumSettings) -> tuple[OutOfRange, OutOfRange]:
    """The high end, and the low one."""
    high = OutOfRange(
        HIGH,
        "potassium",
        Limit("high", settings.high),
        {
            "critical": "Assess the patient now, with an ECG, and hold potassium-raising drugs.",
            "warning": "Review potassium-raising drugs before the next dose, and recheck.",
        },
        critical=settings.critical_high,
        lingers_within=settings.linger_margin,
    )
    low = OutOfRange(
        LOW,
        "potassium",
        Limit("low", settings.low),
        {
            "critical": "Assess the patient now, with an ECG; replace potassium and check magnesium.",
            "warning": "Consider replacing potassium, review diuretics, and recheck with magnesium.",
        },
        critical=settings.critical_low,
        lingers_within=settings.linger_margin,
    )
    return high, low
