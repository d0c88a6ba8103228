"""Finds a patient's newest event versions without reading their others."""

from alembic import op

revision = "0012"
down_revision = "0011"


def upgrade() -> None:
    op.create_index("event_versions_by_arrival", "event_versions", ["patient_key", "arrival"])
    op.drop_index("ix_event_versions_patient_key", "event_versions")
