"""What an alert rests on and what its answer was given for, and when each patient's next test is due."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    for name in ("cause", "result_key", "answered_for"):
        op.add_column("alerts", sa.Column(name, sa.Text))
    for name in ("result_at", "risk", "answered_risk", "repeat_within", "repeat_by"):
        op.add_column("alerts", sa.Column(name, sa.Double))
    for name in ("is_doubtful", "in_stay", "is_dismissed"):
        op.add_column("alerts", sa.Column(name, sa.Boolean, nullable=False, server_default=sa.false()))
    op.create_index("ix_alerts_repeat_by", "alerts", ["repeat_by"])
    op.add_column("alert_changes", sa.Column("result_key", sa.Text))
    op.add_column("alert_changes", sa.Column("result_at", sa.Double))
    op.add_column("standings", sa.Column("test_due_at", sa.Double))
    op.add_column("standings", sa.Column("tests", sa.Text))
    op.create_index("ix_standings_test_due", "standings", ["watched", "test_due_at", "patient_key"])
    # Patients at home are now watched too, so the next round looks at each of them once.
    op.execute("UPDATE standings SET basis = '' WHERE NOT watched")
