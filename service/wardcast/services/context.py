"""What every use case is given: the application, the principal, and a transaction."""

import hashlib
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from typing import TYPE_CHECKING, Literal, Self

from sqlalchemy import Connection

from wardcast.errors import ForbiddenError, InputError
from wardcast.services.access.settings import OidcSettings, SmartSettings
from wardcast.settings import Settings
from wardcast.storage import tables
from wardcast.storage.database import Database, add_rows
from wardcast.storage.reach import EVERYONE, Reach, beyond
from wardcast.storage.schema import migrate

if TYPE_CHECKING:
    from wardcast.monitors.engine.monitor import Monitor

Role = Literal["read", "write", "admin"]
ROLES: tuple[Role, ...] = ("read", "write", "admin")


@dataclass(frozen=True)
class Principal:
    name: str
    role: Role
    key_id: int | None = None
    request_id: str | None = None
    reach: Reach = EVERYONE
    subject: str | None = None
    """For a person, their provider's issuer and its id for them, which outlasts a change of name."""

    def may(self, role: Role) -> bool:
        """Administration covers the whole site, so nobody who is limited to a part of it is an admin."""
        return ROLES.index(self.role) >= ROLES.index(role) and not (role == "admin" and self.reach.is_limited)

    def require(self, role: Role) -> None:
        if not self.may(role):
            raise ForbiddenError(f"This needs the role {role}, and you have the role {self.role}.")

    def require_whole_site(self) -> None:
        if self.reach.is_limited:
            raise ForbiddenError("This covers the whole hospital, and your access is limited to a part of it.")

    def out_of_reach(self) -> ForbiddenError:
        if self.reach.patient_key is not None and self.reach.wards is None:
            return ForbiddenError("This was opened for one patient. Open any other from their own chart in the EHR.")
        wards = ", ".join(self.reach.wards or ()) or "none"
        only = " and to the patient whom it was opened for" if self.reach.patient_key else ""
        return ForbiddenError(f"Your access is limited to your wards ({wards}){only}. There is no such patient there.")


SERVICE = Principal("wardcast", "admin")


@dataclass
class App:
    settings: Settings
    database: Database
    clock: Callable[[], datetime] = lambda: datetime.now(UTC)
    on_deliveries: Callable[[], None] | None = None
    """Called after a commit that put something in the outbox."""
    leases: dict[str, tuple[int, int]] = field(default_factory=dict)
    """Rate-limit leases by caller: the minute, and the requests left to this process; -1 once the quota is spent."""
    lease_lock: threading.Lock = field(default_factory=threading.Lock)
    oidc: OidcSettings = field(default_factory=OidcSettings)
    smart: SmartSettings = field(default_factory=SmartSettings)

    def __post_init__(self) -> None:
        # A bad model file stops the start, and a good one's drug is in the catalog before any event is read.
        if self.settings.monitor_files:
            _ = self.monitors

    @classmethod
    def open(cls, settings: Settings | None = None) -> Self:
        """Opens the application, and migrates its database to the newest revision."""
        settings = settings or Settings()
        database = Database(settings.database_url)
        migrate(database)
        return cls(settings, database)

    @cached_property
    def monitors(self) -> Mapping[str, "Monitor"]:
        """Imported on first use, since a command such as `keys` would spend most of its time on the solvers."""
        from wardcast.monitors.registry import load_monitors

        return load_monitors(self.settings.monitor_files)

    @cached_property
    def basis(self) -> str:
        """A hash of the models and settings that assessments depend on. When it changes, patients are reassessed."""
        parts = [monitor.basis for monitor in self.monitors.values()]
        return hashlib.sha256(f"{parts} {self.settings.timezone} {self.settings.silent}".encode()).hexdigest()[:12]

    def monitor(self, name: str, field: str = "monitor") -> "Monitor":
        if name not in self.monitors:
            raise InputError(f"There is no monitor '{name}'. Use one of {', '.join(self.monitors)}.", field)
        return self.monitors[name]

    def warm(self) -> None:
        for monitor in self.monitors.values():
            monitor.warm()

    @contextmanager
    def transaction(self, caller: Principal) -> Iterator["Transaction"]:
        """One transaction: all of it is committed on leaving, or none."""
        with self.database.writing() as db:
            tx = Transaction(self, caller, db, self.clock().timestamp())
            yield tx
            if tx.unplaced and beyond(db, caller.reach, tx.unplaced):
                raise caller.out_of_reach()
        if tx.has_deliveries and (tell := self.on_deliveries):
            tell()

    def audit(self, caller: Principal, action: str, patient_keys: Iterable[int], detail: str | None = None) -> None:
        """Audits a read. Call it before responding, so that no data is shown unaudited."""
        if keys := list(patient_keys):
            with self.transaction(caller) as tx:
                tx.audit(action, keys, detail)


@dataclass
class Transaction:
    app: App
    caller: Principal
    db: Connection
    now: float
    has_deliveries: bool = False
    unplaced: set[int] = field(default_factory=set)
    """New patients, who must be on one of the caller's wards by the commit."""
    reached: set[int] = field(default_factory=set)
    """Patients found to be within reach. They stay so for this transaction, which may transfer them."""

    def audit(self, action: str, patient_keys: Iterable[int | None] = (None,), detail: str | None = None) -> None:
        """Every read and change of a patient's data is audited, so this is also where the caller's limits are enforced.

        Call it before a change to the patient's ward or record. A list must leave out whom `caller.reach` does not
        cover, or it is refused whole. `detail` outlives an erasure, so it holds no patient's id, value or text.
        """
        caller, patient_keys = self.caller, list(patient_keys)
        if caller.reach.is_limited:
            self._require_reach({key for key in patient_keys if key is not None} - self.reached)
        entry = {"at": self.now, "actor": caller.name, "key_id": caller.key_id, "request_id": caller.request_id}
        entry["subject"] = caller.subject
        rows = [entry | {"action": action, "patient_key": key, "detail": detail} for key in dict.fromkeys(patient_keys)]
        add_rows(self.db, tables.audit, rows)

    def _require_reach(self, patient_keys: set[int]) -> None:
        outside = beyond(self.db, self.caller.reach, patient_keys)
        if any(outside.values()):
            raise self.caller.out_of_reach()
        self.unplaced |= outside.keys()
        self.reached |= patient_keys
