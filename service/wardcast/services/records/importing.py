"""Storing a whole file of events."""

from collections import Counter, defaultdict

from wardcast.record.events import Event, restore
from wardcast.record.versions import Outcome
from wardcast.services.context import App, Principal
from wardcast.services.records.recording import record


class Import:
    """Each patient's events are stored together, wherever they lie in the file, so that half a stay opens no alert."""

    def __init__(self, app: App, caller: Principal, source: str) -> None:
        self._app, self._caller, self._source = app, caller, source
        # As text, which takes a tenth of the memory.
        self._waiting: dict[str, list[tuple[str, str, str]]] = defaultdict(list)
        self.outcomes: Counter[Outcome] = Counter()

    def add(self, patient_id: str, checked: Event) -> None:
        self._waiting[patient_id].append((checked.kind, checked.model_dump_json(exclude_unset=True), checked.digest))

    @property
    def patient_ids(self) -> list[str]:
        return list(self._waiting)

    def store(self, patient_id: str) -> None:
        events = [restore(*event) for event in self._waiting.pop(patient_id)]
        receipt = record(self._app, self._caller, {patient_id: events}, self._source, True, "csv")[patient_id]
        self.outcomes.update(item.outcome for item in receipt.items)
