"""All that an alert's answer was given for, of which its risk is one part."""

import sqlalchemy as sa
from alembic import op

revision = "0013"
down_revision = "0012"


def upgrade() -> None:
    for name in ("grounds", "answered_grounds"):
        op.add_column("alerts", sa.Column(name, sa.Text))
    for name in ("risk", "answered_risk"):
        op.drop_column("alerts", name)
