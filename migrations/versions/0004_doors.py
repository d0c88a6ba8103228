"""Kept messages and their unmapped codes, FHIR references, and CDS Hooks cards and tokens."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

SERIAL = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_index("ix_event_versions_identity", "event_versions", ["identity"])
    op.create_table(
        "messages",
        sa.Column("id", SERIAL, primary_key=True),
        sa.Column("digest", sa.Text(), nullable=False, unique=True),
        sa.Column("door", sa.Text(), nullable=False),
        sa.Column("sender", sa.Text(), nullable=False),
        sa.Column("received_at", sa.Double(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("cause", sa.Text(), nullable=False),
        sa.Column("body", sa.LargeBinary(), nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "message_patients",
        sa.Column("message_id", sa.BigInteger(), sa.ForeignKey("messages.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("patient_id", sa.Text(), primary_key=True, index=True),
    )
    op.create_table(
        "message_codes",
        sa.Column("message_id", sa.BigInteger(), sa.ForeignKey("messages.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("kind", sa.Text(), primary_key=True),
        sa.Column("system", sa.Text(), primary_key=True),
        sa.Column("code", sa.Text(), primary_key=True),
        sa.Column("display", sa.Text(), nullable=False),
        sa.Column("resembles", sa.Text(), nullable=False),
    )
    op.create_table(
        "referents",
        sa.Column("reference", sa.Text(), primary_key=True),
        sa.Column("patient_key", sa.BigInteger(), sa.ForeignKey("patients.key", ondelete="CASCADE"), index=True),
        sa.Column("body", sa.Text(), nullable=False),
    )
    op.create_table(
        "cards",
        sa.Column("id", sa.Text(), primary_key=True),
        sa.Column("patient_key", sa.BigInteger(), sa.ForeignKey("patients.key", ondelete="CASCADE"), index=True),
        sa.Column("shown_at", sa.Double(), nullable=False, index=True),
        sa.Column("hook", sa.Text(), nullable=False),
        sa.Column("code", sa.Text(), nullable=False),
        sa.Column("alerts", sa.Text(), nullable=False),
        sa.Column("outcome", sa.Text()),
        sa.Column("reason", sa.Text()),
    )
    op.create_table(
        "spent_tokens",
        sa.Column("digest", sa.Text(), primary_key=True),
        sa.Column("expires_at", sa.Double(), nullable=False),
    )
