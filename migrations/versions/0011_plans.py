"""Each patient's plan in brief, whether they could take more of an MRA, and what was done about an alert."""

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"


def upgrade() -> None:
    op.add_column("standings", sa.Column("plan", sa.Text))
    op.add_column("standings", sa.Column("opportunity", sa.Text))
    op.add_column("standings", sa.Column("opportunity_until", sa.Double))
    op.create_index("ix_standings_opportunity", "standings", ["opportunity_until"])
    op.add_column("alert_changes", sa.Column("action", sa.Text))
