"""What every use case is given: the application, the principal, and a transaction."""

import hashlib
import threading
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Literal, Self, TypeVar

from sqlalchemy import Connection

from wardcast.errors import ForbiddenError, InputError, NotFoundError
from wardcast.services.access.settings import OidcSettings, SmartSettings
from wardcast.settings import Settings
from wardcast.storage import patients, tables
from wardcast.storage.database import Database, Reading, add_rows
from wardcast.storage.patients import Alias
from wardcast.storage.reach import EVERYONE, Reach, beyond
from wardcast.storage.schema import migrate

if TYPE_CHECKING:
    from wardcast.monitors.engine.monitor import Monitor
    from wardcast.services.records.cache import RecordCache

MOST_ATTEMPTS = 6
SPARE_KEYS = 63

T = TypeVar("T")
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
    _spare_keys: list[int] = field(default_factory=list, init=False)
    _spare_keys_lock: threading.Lock = field(default_factory=threading.Lock, init=False)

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

    @cached_property
    def records(self) -> "RecordCache":
        from wardcast.services.records.cache import RecordCache

        return RecordCache(self.settings.timezone, self.settings.cached_events)

    @contextmanager
    def transaction(self, caller: Principal) -> Iterator["Transaction"]:
        """One transaction, locked from its start: all of it is committed on leaving, or none."""
        with ExitStack() as stack:
            db = stack.enter_context(self.database.writing())
            yield (tx := Transaction(self, caller, self.clock().timestamp(), stack, db))
            tx.end()
        tx.committed()

    def write(self, caller: Principal, work: Callable[["Transaction"], T]) -> T:
        """One transaction that takes the lock as late as it can, so that no model runs under it.

        `work` may be run again, and only its last run counts. So that it cannot starve, a write that others have
        overtaken many times is done under the lock.
        """
        now, earlier = self.clock().timestamp(), dict[Hashable, Any]()
        for _ in range(MOST_ATTEMPTS):
            try:
                with ExitStack() as stack:
                    done = work(tx := Transaction(self, caller, now, stack, earlier=earlier))
                    tx.end()
            except OvertakenError:
                now = self.clock().timestamp()
            except NotUnderLockError as pause:
                pause.work()
            else:
                tx.committed()
                return done
        with self.transaction(caller) as tx:
            return work(tx)

    def new_patient_keys(self, count: int) -> list[int]:
        with self._spare_keys_lock:
            keys, self._spare_keys = self._spare_keys[:count], self._spare_keys[count:]
        if (lacking := count - len(keys)) == 0:
            return keys
        with self.database.writing() as db:
            reserved = patients.reserve_keys(db, lacking + SPARE_KEYS)
        with self._spare_keys_lock:
            self._spare_keys += reserved[lacking:]
        return keys + reserved[:lacking]

    def audit(self, caller: Principal, action: str, patient_keys: Iterable[int], detail: str | None = None) -> None:
        """Audits a read. Call it before responding, so that no data is shown unaudited."""
        if keys := list(patient_keys):
            with self.transaction(caller) as tx:
                tx.audit(action, keys, detail)


class OvertakenError(Exception):
    """What a transaction read before it took the lock has changed."""


class NotUnderLockError(Exception):
    """A transaction that holds the lock has slow work to do. It is rolled back, and runs again after that work."""

    def __init__(self, work: Callable[[], object]) -> None:
        self.work = work


@dataclass
class Transaction:
    """It takes the lock at the first use of `db`. Until then it reads through `reader`, and puts off its writes."""

    app: App
    caller: Principal
    now: float
    _stack: ExitStack
    _db: Connection | None = None
    earlier: dict[Hashable, Any] | None = None
    """What its earlier runs have left for it. None if it cannot be run again."""
    on_commit: list[Callable[[], object]] = field(default_factory=list)
    _reader: tuple[Reading, Connection] | None = None
    _put_off: list[Callable[[], object]] = field(default_factory=list)
    _found: dict[str, Alias] = field(default_factory=dict)
    _revisions: dict[int, int] = field(default_factory=dict)
    _new_keys: dict[str, int] = field(default_factory=dict)
    has_deliveries: bool = False
    unplaced: set[int] = field(default_factory=set)
    """New patients, who must be on one of the caller's wards by the commit."""
    reached: set[int] = field(default_factory=set)
    """Patients found to be within reach. They stay so for this transaction, which may transfer them."""

    @property
    def is_locked(self) -> bool:
        return self._db is not None

    @property
    def reader(self) -> Connection:
        if self._db is not None:
            return self._db
        if self._reader is None:
            reading = self.app.database.reading()
            self._reader = reading, self._stack.enter_context(reading)
        return self._reader[1]

    def stop_reading(self) -> None:
        """Gives the reader's connection back before a long wait."""
        if self._reader is not None:
            self._reader[0].close()
            self._reader = None

    @property
    def db(self) -> Connection:
        return self._db or self.lock()

    def lock(self) -> Connection:
        if self._db is None:
            self.stop_reading()
            self._db = self._stack.enter_context(self.app.database.writing())
            if self._new_keys:
                patients.create(self._db, self._new_keys)
            if self._revisions and patients.lock(self._db, self._revisions) != self._revisions:
                raise OvertakenError
            for work in self._put_off:
                work()
        return self._db

    def when_locked(self, work: Callable[[], object]) -> None:
        if self.is_locked:
            work()
        else:
            self._put_off.append(work)

    def patients(self, ids: Collection[str], create: bool = False) -> dict[str, Alias]:
        """Their records stay as they are until the commit: they are locked now, or else checked when they are."""
        if self._db is not None:
            return patients.lock_by_id(self._db, ids, create)
        if asked := [name for name in ids if name not in self._found]:
            for alias, revision in patients.find_with_revisions(self.reader, asked):
                self._found[alias.id] = alias
                self._revisions.setdefault(alias.record_key, revision)
        if missing := sorted(set(ids) - self._found.keys()):
            if not create:
                raise NotFoundError(patients.UNKNOWN)
            self._reserve(missing)
        return {name: self._found[name] for name in ids}

    def _reserve(self, ids: Sequence[str]) -> None:
        """A later run gives each new patient the same key, so that what was assessed still fits."""
        earlier = {} if self.earlier is None else self.earlier
        unkeyed = [("key", name) for name in ids if ("key", name) not in earlier]
        self.stop_reading()
        earlier |= zip(unkeyed, self.app.new_patient_keys(len(unkeyed)), strict=True)
        for name in ids:
            self._new_keys[name] = key = earlier["key", name]
            self._found[name], self._revisions[key] = Alias(name, key, key, name, None), 0

    def is_creating(self, patient_id: str) -> bool:
        """Whether this patient will come into being when the lock is taken."""
        return not self.is_locked and patient_id in self._new_keys

    def patient(self, patient_id: str, create: bool = False) -> Alias:
        return self.patients([patient_id], create)[patient_id]

    def end(self) -> None:
        self.lock()
        if self.unplaced and beyond(self.db, self.caller.reach, self.unplaced):
            raise self.caller.out_of_reach()

    def committed(self) -> None:
        for work in self.on_commit:
            work()
        if self.has_deliveries and (tell := self.app.on_deliveries):
            tell()

    def audit(self, action: str, patient_keys: Iterable[int | None] = (None,), detail: str | None = None) -> None:
        """Every read and change of a patient's data is audited, so this is also where the caller's limits are enforced.

        Call it before a change to the patient's ward or record. A list must leave out whom `caller.reach` does not
        cover, or it is refused whole. `detail` outlives an erasure, so it holds no patient's id, value or text.
        """
        self.when_locked(partial(self._audit, action, list(patient_keys), detail))

    def _audit(self, action: str, patient_keys: Sequence[int | None], detail: str | None) -> None:
        caller = self.caller
        if caller.reach.is_limited:
            self._require_reach({key for key in patient_keys if key is not None} - self.reached)
        entry = {"at": self.now, "actor": caller.name, "key_id": caller.key_id, "request_id": caller.request_id}
        if caller.subject:  # a backup is audited before an upgrade, in a table that may lack this column
            entry["subject"] = caller.subject
        rows = [entry | {"action": action, "patient_key": key, "detail": detail} for key in dict.fromkeys(patient_keys)]
        add_rows(self.db, tables.audit, rows)

    def _require_reach(self, patient_keys: set[int]) -> None:
        outside = beyond(self.db, self.caller.reach, patient_keys)
        if any(outside.values()):
            raise self.caller.out_of_reach()
        self.unplaced |= outside.keys()
        self.reached |= patient_keys
