"""Sign-on through the hospital's provider, limits to wards, and what a worklist row says of its patient."""

import unicodedata

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.add_column("api_keys", sa.Column("wards", sa.Text()))
    op.add_column("audit", sa.Column("subject", sa.Text()))
    with op.batch_alter_table("sessions") as sessions:
        sessions.alter_column("key_id", existing_type=sa.BigInteger(), nullable=True)
        sessions.add_column(sa.Column("person", sa.Text()))

    op.add_column("standings", sa.Column("ward_key", sa.Text()))
    op.add_column("standings", sa.Column("person", sa.Text()))
    db = op.get_bind()
    for ward in db.scalars(sa.text("SELECT DISTINCT ward FROM standings WHERE ward IS NOT NULL")).all():
        key = " ".join(unicodedata.normalize("NFKC", ward).casefold().split())
        db.execute(sa.text("UPDATE standings SET ward_key = :key WHERE ward = :ward"), {"key": key, "ward": ward})
    op.drop_index("ix_standings_ward", "standings")
    op.create_index("ix_standings_ward", "standings", ["watched", "ward_key", "urgency", "patient_key"])
