"""The flags that the tacrolimus monitor can raise."""

from wardcast.monitors.engine.flags import FlagType

HIGH = FlagType("tacrolimus_measured_high", "measured", "high")
LOW = FlagType("tacrolimus_measured_low", "measured", "low")
PREDICTED = {
    "high": FlagType("tacrolimus_predicted_high", "predicted", "high"),
    "low": FlagType("tacrolimus_predicted_low", "predicted", "low"),
}
NOT_A_TROUGH = FlagType("tacrolimus_not_a_trough", "measured")
UNEXPECTED = FlagType("tacrolimus_unexpected_level", "measured")
INTERACTION = FlagType("tacrolimus_interaction", "order", voids_what_ifs=True)
ONCE_DAILY = FlagType("tacrolimus_once_daily", "order")
LEVEL_DUE = FlagType("tacrolimus_level_due", "test_due")
GENOTYPE = FlagType("tacrolimus_genotype_unreadable", "scope")
UNSTUDIED = FlagType("tacrolimus_unstudied_patient", "scope")
UNREADABLE = FlagType("tacrolimus_unreadable_result", "missing_data")
FLAGS = (
    HIGH, LOW, *PREDICTED.values(), NOT_A_TROUGH, UNEXPECTED, INTERACTION, ONCE_DAILY, LEVEL_DUE, GENOTYPE, UNSTUDIED
)  # fmt: skip
