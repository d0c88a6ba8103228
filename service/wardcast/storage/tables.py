"""The tables. A time is seconds since the Unix epoch. Deleting a patient deletes every row that names their key."""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
)

metadata = MetaData()

Serial = BigInteger().with_variant(Integer, "sqlite")


def required(name: str, kind: Any, *constraints: Any, **options: Any) -> Column[Any]:
    return Column(name, kind, *constraints, nullable=False, **options)


def patient_key(**options: Any) -> Column[int]:
    return required("patient_key", BigInteger, ForeignKey("patients.key", ondelete="CASCADE"), **options)


# One row for each external id. `record_key` is its own key until it is merged, and then the surviving patient's.
# Events stay under the key they were sent for, so a merge can be undone. Keys are never reused.
patients = Table(
    "patients",
    metadata,
    Column("key", Serial, primary_key=True),
    required("id", Text, unique=True),
    Column("record_key", BigInteger, index=True),
    Column("merged_into", BigInteger),
    required("revision", BigInteger),
    sqlite_autoincrement=True,
)

event_versions = Table(
    "event_versions",
    metadata,
    Column("arrival", Serial, primary_key=True),
    patient_key(index=True),
    required("kind", Text),
    required("identity", Text, index=True),
    required("digest", Text),
    required("body", Text),
    required("source", Text),
    required("received_at", Double),
)

posteriors = Table(
    "posteriors",
    metadata,
    patient_key(primary_key=True),
    Column("monitor", Text, primary_key=True),
    required("version", Text),
    required("body", Text),
)

# Forecasts as they were served, as zlib-compressed JSON.
forecasts = Table(
    "forecasts",
    metadata,
    Column("id", Text, primary_key=True),
    patient_key(index=True),
    required("monitor", Text),
    required("served_at", Double, index=True),
    required("body", LargeBinary),
)

api_keys = Table(
    "api_keys",
    metadata,
    Column("id", Serial, primary_key=True),
    required("name", Text),
    required("role", Text),
    required("hash", Text, unique=True),
    required("created_at", Double),
    Column("expires_at", Double),
    Column("revoked_at", Double),
    sqlite_autoincrement=True,
)

# A summary of each patient's newest assessments. `basis` is a hash of the models and settings that made them.
worklist = Table(
    "standings",
    metadata,
    patient_key(primary_key=True),
    required("watched", Boolean),
    Column("ward", Text),
    required("urgency", Double),
    required("assessed_at", Double),
    required("basis", Text),
    required("summary", Text),
    Index("ix_standings_urgency", "watched", "urgency", "patient_key"),
    Index("ix_standings_ward", "watched", "ward", "urgency", "patient_key"),
)

# Trajectories that wait for results to be scored against. `points` is little-endian doubles, six to a point.
predictions = Table(
    "predictions",
    metadata,
    Column("id", Serial, primary_key=True),
    patient_key(),
    required("monitor", Text),
    required("version", Text),
    required("as_of", Double),
    required("until", Double, index=True),
    Column("last_value", Double),
    Column("low", Double),
    Column("high", Double),
    required("points", LargeBinary),
    Index("ix_predictions_patient", "patient_key", "monitor", "as_of"),
)

scores = Table(
    "scores",
    metadata,
    patient_key(primary_key=True),
    Column("monitor", Text, primary_key=True),
    Column("result_id", Text, primary_key=True),
    required("collected_at", Double),
    required("observed", Double),
    required("version", Text),
    required("as_of", Double),
    Column("last_value", Double),
    Column("low", Double),
    Column("high", Double),
    required("median", Double),
    required("lower", Double),
    required("upper", Double),
    Column("p_above", Double),
    Column("p_below", Double),
    Index("ix_scores_time", "monitor", "collected_at"),
)

alerts = Table(
    "alerts",
    metadata,
    Column("id", Serial, primary_key=True),
    patient_key(),
    required("monitor", Text),
    required("topic", Text),
    required("code", Text),
    required("severity", Text),
    required("title", Text),
    required("message", Text),
    required("state", Text),
    required("delivery", Text),
    required("easing", Boolean),
    required("peak_rank", Integer),
    required("peak_excess", Double),
    required("peak_at", Double),
    required("opened_at", Double, index=True),
    required("changed_at", Double),
    required("sequence", BigInteger, unique=True),
    Index("ix_alerts_patient", "patient_key", "state"),
    sqlite_autoincrement=True,
)

alert_changes = Table(
    "alert_changes",
    metadata,
    Column("sequence", BigInteger, primary_key=True, autoincrement=False),
    required("alert_id", BigInteger, ForeignKey("alerts.id", ondelete="CASCADE"), index=True),
    required("at", Double),
    required("change", Text),
    required("code", Text),
    required("severity", Text),
    Column("actor", Text),
    Column("reason", Text),
)

webhooks = Table(
    "webhooks",
    metadata,
    Column("id", Serial, primary_key=True),
    required("url", Text),
    required("secret", Text),
    required("min_severity", Text),
    required("created_at", Double),
    sqlite_autoincrement=True,
)

# The outbox: written with the alert, and deleted once the receiver has taken it.
deliveries = Table(
    "deliveries",
    metadata,
    Column("id", Text, primary_key=True),
    required("webhook_id", BigInteger, ForeignKey("webhooks.id", ondelete="CASCADE")),
    required("alert_id", BigInteger, ForeignKey("alerts.id", ondelete="CASCADE"), index=True),
    required("sequence", BigInteger),
    required("body", Text),
    required("created_at", Double),
    required("due_at", Double),
    required("attempts", Integer),
    Column("failure", Text),
    Index("ix_deliveries_order", "webhook_id", "sequence"),
)

# Triggers refuse every update and delete. `patient_key` has no foreign key, as it outlives an erasure.
audit = Table(
    "audit",
    metadata,
    Column("id", Serial, primary_key=True),
    required("at", Double),
    required("actor", Text),
    Column("key_id", BigInteger),
    required("action", Text),
    Column("patient_key", BigInteger, index=True),
    Column("detail", Text),
    Column("request_id", Text),
    sqlite_autoincrement=True,
)

counters = Table(
    "counters",
    metadata,
    Column("name", Text, primary_key=True),
    required("period", BigInteger),
    required("value", BigInteger),
)
