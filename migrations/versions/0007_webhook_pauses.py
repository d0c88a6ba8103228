"""A receiver can ask for a pause, or say that it is gone."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.add_column("webhooks", sa.Column("paused_until", sa.Double))
    op.add_column("webhooks", sa.Column("disabled_at", sa.Double))
