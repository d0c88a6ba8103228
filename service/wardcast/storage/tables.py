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
    false,
)

metadata = MetaData()

Serial = BigInteger().with_variant(Integer, "sqlite")


def required(name: str, kind: Any, *constraints: Any, **options: Any) -> Column[Any]:
    return Column(name, kind, *constraints, nullable=False, **options)


def patient_key(**options: Any) -> Column[int]:
    return required("patient_key", BigInteger, ForeignKey("patients.key", ondelete="CASCADE"), **options)


def _message_id() -> Column[int]:
    return Column("message_id", BigInteger, ForeignKey("messages.id", ondelete="CASCADE"), primary_key=True)


def numbered(name: str, *items: Column[Any] | Index) -> Table:
    """A table whose rows have a serial `id` that is never reused."""
    return Table(name, metadata, Column("id", Serial, primary_key=True), *items, sqlite_autoincrement=True)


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
    patient_key(),
    required("kind", Text),
    required("identity", Text, index=True),
    required("digest", Text),
    required("body", Text),
    required("source", Text),
    required("received_at", Double),
    required("provenance", Text, server_default="{}"),
    Index("event_versions_by_arrival", "patient_key", "arrival"),
)

# Which patient an HL7 v2 assigning authority means by a number. Two authorities may give one number to two people.
patient_numbers = Table(
    "patient_numbers",
    metadata,
    Column("number", Text, primary_key=True),
    Column("authority", Text, primary_key=True),
    patient_key(index=True),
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

api_keys = numbered(
    "api_keys",
    required("name", Text),
    required("role", Text),
    required("hash", Text, unique=True),
    required("created_at", Double),
    Column("expires_at", Double),
    Column("revoked_at", Double),
    Column("wards", Text),
)

# A summary of each patient's newest assessments. `basis` is a hash of the models and settings that made them.
worklist = Table(
    "standings",
    metadata,
    patient_key(primary_key=True),
    required("watched", Boolean),
    Column("ward", Text),
    Column("ward_key", Text),
    Column("person", Text),
    required("urgency", Double),
    required("assessed_at", Double),
    required("basis", Text),
    required("summary", Text),
    Column("test_due_at", Double),
    Column("tests", Text),
    Column("plan", Text),
    Column("opportunity", Text),
    Column("opportunity_until", Double),
    Index("ix_standings_opportunity", "opportunity_until"),
    Index("ix_standings_test_due", "watched", "test_due_at", "patient_key"),
    Index("ix_standings_urgency", "watched", "urgency", "patient_key"),
    Index("ix_standings_ward", "watched", "ward_key", "urgency", "patient_key"),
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

alerts = numbered(
    "alerts",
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
    Column("cause", Text),
    Column("result_key", Text),
    Column("result_at", Double),
    Column("grounds", Text),
    Column("answered_grounds", Text),
    Column("answered_for", Text),
    Column("repeat_within", Double),
    Column("repeat_by", Double, index=True),
    required("is_doubtful", Boolean, server_default=false()),
    required("in_stay", Boolean, server_default=false()),
    required("is_dismissed", Boolean, server_default=false()),
    Index("ix_alerts_patient", "patient_key", "state"),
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
    Column("action", Text),
    Column("result_key", Text),
    Column("result_at", Double),
)

webhooks = numbered(
    "webhooks",
    required("url", Text),
    required("secret", Text),
    required("min_severity", Text),
    required("created_at", Double),
    Column("paused_until", Double),
    Column("disabled_at", Double),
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
audit = numbered(
    "audit",
    required("at", Double),
    required("actor", Text),
    Column("key_id", BigInteger),
    required("action", Text),
    Column("patient_key", BigInteger, index=True),
    Column("detail", Text),
    Column("request_id", Text),
    Column("subject", Text),
)

counters = Table(
    "counters",
    metadata,
    Column("name", Text, primary_key=True),
    required("period", BigInteger),
    required("value", BigInteger),
)


messages = numbered(
    "messages",
    required("digest", Text, unique=True),
    required("door", Text),
    required("sender", Text),
    required("received_at", Double),
    required("state", Text),
    required("cause", Text),
    required("body", LargeBinary),
)

# Keyed by external id, since a refused message may name a patient who is not stored.
message_patients = Table(
    "message_patients", metadata, _message_id(), Column("patient_id", Text, primary_key=True, index=True)
)

# The items of kept messages that leave a patient's record incomplete. The columns are the fields of a `Gap`.
message_gaps = Table(
    "message_gaps",
    metadata,
    _message_id(),
    Column("place", Integer, primary_key=True),
    required("patient_id", Text, index=True),
    required("kind", Text),
    Column("name", Text),
    Column("time", Double),
    Column("sent_as", Text),
    Column("stamp", Double),
)

message_codes = Table(
    "message_codes",
    metadata,
    _message_id(),
    Column("kind", Text, primary_key=True),
    Column("system", Text, primary_key=True),
    Column("code", Text, primary_key=True),
    required("display", Text),
    required("resembles", Text),
)


# `alerts` is JSON: the id and the sequence of each alert that the card showed. A patient not on record has no key.
cards = Table(
    "cards",
    metadata,
    Column("id", Text, primary_key=True),
    Column("patient_key", BigInteger, ForeignKey("patients.key", ondelete="CASCADE"), index=True),
    required("shown_at", Double, index=True),
    required("hook", Text),
    required("code", Text),
    required("alerts", Text),
    Column("outcome", Text),
    Column("reason", Text),
)

spent_tokens = Table("spent_tokens", metadata, Column("digest", Text, primary_key=True), required("expires_at", Double))


# A session is a key's, or else has `person`: as JSON, whom the hospital's provider signed in.
sessions = Table(
    "sessions",
    metadata,
    Column("hash", Text, primary_key=True),
    Column("key_id", BigInteger, ForeignKey("api_keys.id", ondelete="CASCADE")),
    required("started_at", Double),
    required("seen_at", Double),
    Column("person", Text),
)


fhir_references = Table(
    "referents",
    metadata,
    Column("reference", Text, primary_key=True),
    Column("patient_key", BigInteger, ForeignKey("patients.key", ondelete="CASCADE"), index=True),
    required("body", Text),
)


drug_codes = Table(
    "drug_codes",
    metadata,
    Column("system", Text, primary_key=True),
    Column("code", Text, primary_key=True),
    required("name", Text),
)


trials = numbered(
    "trials",
    required("monitor", Text),
    required("code", Text),
    required("probability", Double),
    required("seed", Text),
    required("started_at", Double),
    Column("ended_at", Double),
)

assignments = Table(
    "assignments",
    metadata,
    required("trial_id", BigInteger, ForeignKey("trials.id"), primary_key=True),
    patient_key(primary_key=True, index=True),
    required("arm", Text),
    required("probability", Double),
    required("at", Double),
    required("covariates", Text),
    Column("outcome", Double),
    required("actions", Text),
    required("settled", Boolean),
)

policies = numbered(
    "policies",
    required("monitor", Text),
    required("code", Text),
    required("version", Text),
    required("file", Text),
    required("started_at", Double),
    Column("ended_at", Double),
)
