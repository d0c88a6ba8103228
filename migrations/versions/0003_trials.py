"""Alert trials and targeting policies."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

SERIAL = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "trials",
        sa.Column("id", SERIAL, primary_key=True),
        sa.Column("monitor", sa.Text(), nullable=False),
        sa.Column("code", sa.Text(), nullable=False),
        sa.Column("probability", sa.Double(), nullable=False),
        sa.Column("seed", sa.Text(), nullable=False),
        sa.Column("started_at", sa.Double(), nullable=False),
        sa.Column("ended_at", sa.Double()),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "assignments",
        sa.Column("trial_id", sa.BigInteger(), sa.ForeignKey("trials.id"), primary_key=True),
        sa.Column("patient_key", sa.BigInteger(), sa.ForeignKey("patients.key", ondelete="CASCADE"), primary_key=True),
        sa.Column("arm", sa.Text(), nullable=False),
        sa.Column("probability", sa.Double(), nullable=False),
        sa.Column("at", sa.Double(), nullable=False),
        sa.Column("covariates", sa.Text(), nullable=False),
        sa.Column("outcome", sa.Double()),
        sa.Column("actions", sa.Text(), nullable=False),
        sa.Column("settled", sa.Boolean(), nullable=False),
    )
    op.create_index("ix_assignments_patient_key", "assignments", ["patient_key"])
    op.create_table(
        "policies",
        sa.Column("id", SERIAL, primary_key=True),
        sa.Column("monitor", sa.Text(), nullable=False),
        sa.Column("code", sa.Text(), nullable=False),
        sa.Column("version", sa.Text(), nullable=False),
        sa.Column("file", sa.Text(), nullable=False),
        sa.Column("started_at", sa.Double(), nullable=False),
        sa.Column("ended_at", sa.Double()),
        sqlite_autoincrement=True,
    )
