"""FHIR and HL7 v2 files. They go through a throwaway database, to be read just as the service reads them."""

import math
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

from wardcast.errors import InputError
from wardcast.ingest.code_map import load_code_map
from wardcast.ingest.convert.conversion import Conversion, Converted
from wardcast.ingest.interfaces import Interfaces
from wardcast.ingest.message_files import MessageImport, format_of
from wardcast.ingest.tables.faults import Fault
from wardcast.record.times import LATEST_YEAR
from wardcast.services.context import SERVICE, App, Principal
from wardcast.services.records import messages
from wardcast.services.records.intake import Message
from wardcast.services.records.messages import InterfaceName
from wardcast.services.records.staging import Arrival
from wardcast.services.records.standing import standing_events
from wardcast.settings import Settings

MOST_NOTES = 20


@dataclass(kw_only=True)
class _Offline(Interfaces):
    """The application's clock is set far ahead, to admit shifted dates, so it cannot date a message's arrival."""

    arrived: datetime

    def message(self, interface: InterfaceName, caller: Principal, body: bytes) -> Message:
        return Message(interface, caller.name, body, Arrival(self.arrived))


def convert_fhir(conversion: Conversion) -> Iterator[Converted]:
    return _convert(conversion, ("ndjson", "json"), ".ndjson or .json")


def convert_hl7v2(conversion: Conversion) -> Iterator[Converted]:
    return _convert(conversion, ("hl7",), ".hl7")


def _convert(conversion: Conversion, formats: tuple[str, ...], suffixes: str) -> Iterator[Converted]:
    found = conversion.files()
    if not (files := [file for file in found if format_of(file) in formats]):
        raise InputError(f"No file's name ends in {suffixes}, gzipped or not. Rename the files, or check --from.")
    if others := len(found) - len(files):
        conversion.counts[f"files not read, since their names do not end in {suffixes}"] = others
    with TemporaryDirectory(prefix="wardcast-convert-") as folder:
        # Patients come one after another, and a limit of 1 keeps only the record in use.
        app = App.open(Settings(database_url=f"sqlite:///{Path(folder, 'scratch.db')}", cached_events=1))
        app.clock, app.monitors = lambda: datetime(LATEST_YEAR, 1, 1, tzinfo=UTC), {}
        with closing(app.database):
            written = datetime.fromtimestamp(math.ceil(max(file.stat().st_mtime for file in files)), UTC)
            _import(conversion, _Offline(app, arrived=written), files)
            yield from map(Converted._make, standing_events(app, SERVICE))


def _import(conversion: Conversion, interfaces: Interfaces, files: list[Path]) -> None:
    load_code_map(interfaces.settings.code_map)
    imported = MessageImport(interfaces, SERVICE, says_kept=False)
    for done, file in enumerate(files):
        conversion.on_progress(done / len(files) / 2)
        for fault in imported.read(file):
            conversion.faults.add(Fault("", None, None, fault))
    for fault in imported.store_all(lambda share: conversion.on_progress((1 + share) / 2)):
        conversion.faults.add(Fault("", None, None, fault))
    conversion.counts.update(dict(imported.notes.most_common(MOST_NOTES)))
    # Those that look modelled matter most.
    unmapped = sorted(messages.unmapped_codes(interfaces.app), key=lambda code: not code.resembles)
    conversion.notes += [
        f"Not in WARDCAST_CODE_MAP, under {code.kind}: {code.system} {code.code} {code.display}"
        + (f", which looks like {code.resembles}" if code.resembles else "")
        for code in unmapped[:MOST_NOTES]
    ]
    if len(unmapped) > MOST_NOTES:
        conversion.notes.append(f"And {len(unmapped) - MOST_NOTES:,} more codes that are not mapped.")
