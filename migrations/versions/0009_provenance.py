"""Where each event came from, as data; patient numbers by authority; and the gaps that kept messages leave.

Until now, an event's source and the spelling of its id held its provenance. They are read here for the last time, and
stay as they are.
"""

import json
import re
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"

ROWS_AT_ONCE = 5000


def upgrade() -> None:
    op.add_column("event_versions", sa.Column("provenance", sa.Text(), nullable=False, server_default="{}"))
    op.create_table(
        "patient_numbers",
        sa.Column("number", sa.Text(), primary_key=True),
        sa.Column("authority", sa.Text(), primary_key=True),
        sa.Column("patient_key", sa.BigInteger(), sa.ForeignKey("patients.key", ondelete="CASCADE"), nullable=False),
    )
    op.create_index("ix_patient_numbers_patient_key", "patient_numbers", ["patient_key"])
    op.create_table(
        "message_gaps",
        sa.Column("message_id", sa.BigInteger(), sa.ForeignKey("messages.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("place", sa.Integer(), primary_key=True),
        sa.Column("patient_id", sa.Text(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("name", sa.Text()),
        sa.Column("time", sa.Double()),
        sa.Column("sent_as", sa.Text()),
        sa.Column("stamp", sa.Double()),
    )
    op.create_index("ix_message_gaps_patient_id", "message_gaps", ["patient_id"])

    db, last = op.get_bind(), -1
    page = sa.text(
        "SELECT arrival, kind, identity, body, source, arrival = (SELECT min(arrival) FROM event_versions AS same"
        " WHERE same.identity = own.identity AND same.kind = own.kind AND same.patient_key = own.patient_key)"
        " FROM event_versions AS own WHERE arrival > :last AND source NOT LIKE 'rest:%' ORDER BY arrival LIMIT :rows"
    )
    write = sa.text("UPDATE event_versions SET provenance = :provenance WHERE arrival = :arrival")
    while rows := db.execute(page, {"last": last, "rows": ROWS_AT_ONCE}).all():
        db.execute(write, [{"arrival": row[0], "provenance": json.dumps(_provenance(*row[1:]))} for row in rows])
        last = rows[-1][0]


def _provenance(kind: str, name: str, body: str, source: str, is_first: bool) -> dict[str, Any]:
    interface = source.partition(":")[0]
    if interface not in ("fhir", "hl7v2"):
        return {"interface": interface} if interface in ("csv", "page") else {}
    found: dict[str, Any] = {"interface": interface}
    if replay := re.search(r", replay of message (\d+)$", source):
        found["replay_of"] = int(replay[1])
    if kind == "order" and name.endswith("=copy"):
        found["duplicates"] = json.loads(body).get("replaces")
    return found | (_place(kind, name, interface) if is_first else {})


def _place(kind: str, name: str, interface: str) -> dict[str, Any]:
    stem, _, last = name.rpartition(":")
    if kind == "order":
        if change := re.fullmatch(r"(.+)~\d+", name):
            return {"series": change[1]}
        order, _, dosage = name.removesuffix("=copy").partition("#")
        return {"group": order, "dosage": int(dosage or 1)}
    if kind == "encounter":
        return {"group": stem, "move": last if last in ("admit", "discharge") else "transfer"}
    if kind not in ("lab", "administration"):
        return {}
    if interface == "fhir":
        has_id = not name.startswith("fhir:")
        is_component = kind == "lab" and name.count(":") == (1 if has_id else 3)
        return {"has_sender_id": has_id} | ({"group": stem} if is_component else {})
    if kind == "administration":
        return {"series": f"{stem}:"}
    number = name.split(":")[1]
    return {"group": f"hl7:{number}:", "series": f"{stem}:"} if number else {}
