"""The patient's data for one call: from prefetch, or else from a FHIR server on the site's allow-list."""

import asyncio
import re
import ssl
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import timedelta
from functools import cache, partial
from http.cookiejar import CookieJar, DefaultCookiePolicy
from urllib.parse import quote

import httpx

from wardcast.cds.protocol import Call
from wardcast.errors import InputError, UnauthorizedError, UnavailableError
from wardcast.ingest.code_map import ANY, IGNORE, CodeMap
from wardcast.ingest.fhir.documents import Entry, Json, objects_in, parse, unpack
from wardcast.ingest.fhir.resources import Reference
from wardcast.ingest.interfaces import Interfaces
from wardcast.ingest.vocabulary import BODY_CODES, LOINC
from wardcast.record.catalog import ANALYTES
from wardcast.services.access.backend import backend_token
from wardcast.services.context import Principal
from wardcast.services.records.recording import MAX_BATCH_EVENTS

PATIENT = "{{context.patientId}}"
OPTIONAL = ("encounters", "conditions", "medicationStatements")
FETCHED_HISTORY = timedelta(days=366)
MOST_AT_ONCE = 8
MOST_MEDICATIONS = 200
MOST_PAGES = 50
FETCH_SECONDS = 5.0


class FetchError(Exception):
    """A failed fetch. The message gives the cause and contains no patient data."""


def templates(codes: CodeMap) -> dict[str, str]:
    """Orders of every status are asked for, since one that has stopped still explains the results."""
    wanted = [name for analyte in ANALYTES.values() for name in analyte.names if LOINC.fullmatch(name)]
    local = [
        quote(f"{system}|{code}" if ":" in system else code, safe=":/")
        for system, mapped in codes.labs.items()
        for code, meaning in mapped.items()
        if meaning != IGNORE and (system == ANY or ":" in system)
    ]
    tests = ",".join([*wanted, *BODY_CODES, *local])
    return {
        "patient": f"Patient/{PATIENT}",
        "observations": f"Observation?patient={PATIENT}&code={tests}&_sort=-date&_count=1000",
        "medicationRequests": f"MedicationRequest?patient={PATIENT}&_include=MedicationRequest:medication&_count=1000",
        "medicationAdministrations": (
            f"MedicationAdministration?patient={PATIENT}&_include=MedicationAdministration:medication&_count=1000"
        ),
        "encounters": f"Encounter?patient={PATIENT}&_count=1000",
        "conditions": f"Condition?patient={PATIENT}&_count=1000",
        "medicationStatements": (
            f"MedicationStatement?patient={PATIENT}&_include=MedicationStatement:medication&_count=1000"
        ),
    }


@dataclass
class Gathered:
    entries: list[Entry] = field(default_factory=list)
    absent: list[str] = field(default_factory=list)
    """The required keys that were not sent and could not be fetched."""
    failed: dict[str, str] = field(default_factory=dict)
    """By required key: why its data is missing or incomplete."""


def gather(interfaces: Interfaces, caller: Principal, call: Call) -> Gathered:
    """What is missing is fetched in parallel, so that one slow search costs only its own data."""
    gathered, sent = Gathered(), call.prefetch or {}
    server = _Server.allowed(interfaces, caller, call)
    queries = _searches(interfaces, call.context.patient_id)

    def collect(key: str) -> tuple[list[Entry], str | None]:
        page, entries, fault = sent.get(key), list[Entry](), None
        try:
            if key not in sent or (page and page.get("resourceType") == "OperationOutcome"):
                if server is None or key not in queries:
                    raise FetchError("the EHR reported a failure")
                page = server.get(queries[key])
            _follow(page, server, f"prefetch.{key[:40]}", entries)
        except FetchError as error:
            fault = str(error)
        return entries + medications_for(entries), fault

    def medications_for(entries: list[Entry]) -> list[Entry]:
        found = readers.map(partial(_read, server), _missing_medications(entries)) if server else ()
        return [entry for each in found for entry in each]

    gathered.absent = [key for key in queries if key not in sent and key not in OPTIONAL and server is None]
    keys = list(dict.fromkeys([*(queries if server else ()), *sent]))
    with ThreadPoolExecutor(MOST_AT_ONCE) as readers, ThreadPoolExecutor(MOST_AT_ONCE) as searchers:
        collected = searchers.map(collect, keys) if server else map(collect, keys)
        if server:
            gathered.entries += medications_for(_entries(call.context.draft_orders, "draftOrders")[0])
        for key, (entries, fault) in zip(keys, collected, strict=True):
            gathered.entries += entries
            if fault and key in queries and key not in OPTIONAL:
                gathered.failed[key] = fault
            _check_size(gathered.entries)
    return gathered


def _searches(interfaces: Interfaces, patient_id: str) -> dict[str, str]:
    """The templates as every server takes them: some refuse `_include` and `_sort`, or pages of more than 200."""
    since = f"{interfaces.app.clock() - FETCHED_HISTORY:%Y-%m-%d}"
    bounds = {"observations": f"&date=ge{since}", "medicationAdministrations": f"&effective-time=ge{since}"}
    return {
        key: re.sub(r"&_(include|sort)=[^&]*", "", template)
        .replace("&_count=1000", f"{bounds.get(key, '')}&_count=200")
        .replace(PATIENT, quote(patient_id, safe=""))
        for key, template in templates(interfaces.codes).items()
    }


def _follow(page: Json | None, server: "_Server | None", where: str, entries: list[Entry]) -> None:
    for _ in range(MOST_PAGES):
        if page is None:
            return
        found, is_whole = _entries(page, where)
        entries += [entry for entry in found if entry.type != "OperationOutcome"]
        _check_size(entries)
        if any(entry.type == "OperationOutcome" and _is_failure(entry.resource) for entry in found):
            raise FetchError("the search reported a failure")
        if not is_whole:
            raise FetchError("it holds an entry that is no FHIR resource")
        if (following := _next(page)) is None:
            return
        if server is None:
            raise FetchError("it has more pages, on no allowed FHIR server")
        page = server.get(following)
    raise FetchError(f"it has more than {MOST_PAGES} pages")


def _entries(page: Json | None, where: str) -> tuple[list[Entry], bool]:
    """Those that are resources, and whether all are."""
    faults: list[InputError] = []

    @contextmanager
    def part(_: str) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            faults.append(error)

    entries: list[Entry] = []
    with part(where):
        entries += unpack(page, where, part=part) if page else ()
    return entries, not faults


def _check_size(entries: list[Entry]) -> None:
    if len(entries) > MAX_BATCH_EVENTS:
        raise InputError(f"A call may hold {MAX_BATCH_EVENTS} resources. Narrow the searches by date.", "prefetch")


def _missing_medications(entries: list[Entry]) -> list[str]:
    present = {name for entry in entries for name in entry.names}
    references = objects_in([entry.resource.get("medicationReference") for entry in entries])
    targets = dict.fromkeys(Reference(reference=str(one.get("reference") or "")).target for one in references)
    wanted = [name for name in targets if re.fullmatch(r"Medication/[\w.-]{1,200}", name) and name not in present]
    return wanted[:MOST_MEDICATIONS]


def _read(server: "_Server", reference: str) -> list[Entry]:
    """An order whose Medication cannot be had is read by the name that it gives, or else is reported."""
    try:
        found, _ = _entries(server.get(reference), reference)
    except FetchError:
        return []
    return [entry for entry in found if entry.type == "Medication"]


def _next(page: Json) -> str | None:
    return next((str(link.get("url")) for link in objects_in(page.get("link")) if link.get("relation") == "next"), None)


def _is_failure(outcome: Json) -> bool:
    return any(issue.get("severity") in ("error", "fatal") for issue in objects_in(outcome.get("issue")))


@cache
def _fetcher() -> tuple[asyncio.AbstractEventLoop, httpx.AsyncClient]:
    """It follows no redirect, and keeps no cookie from one caller for the next.

    Asynchronous only for the deadline: httpx's own timeouts start again with every byte that arrives.
    """
    loop, cookies = asyncio.new_event_loop(), CookieJar(DefaultCookiePolicy(allowed_domains=[]))
    threading.Thread(target=loop.run_forever, name="prefetch", daemon=True).start()
    return loop, httpx.AsyncClient(cookies=cookies, timeout=None, trust_env=False, verify=ssl.create_default_context())


class _Server:
    def __init__(self, base: str, token: Callable[[], str | None], most_bytes: int) -> None:
        self.base, self.token, self.most_bytes = base, token, most_bytes
        self.deadline = time.monotonic() + FETCH_SECONDS

    @classmethod
    def allowed(cls, interfaces: Interfaces, caller: Principal, call: Call) -> "_Server | None":
        base = (call.fhir_server or "").rstrip("/")
        if base not in {str(server).rstrip("/") for server in interfaces.settings.cds_fhir_servers}:
            return None

        def token() -> str | None:
            if call.fhir_authorization:
                return call.fhir_authorization.access_token
            # wardcast's own credentials reach every patient, so they are not lent to a caller who does not.
            return None if caller.reach.is_limited else backend_token(interfaces.app.smart, base)

        return cls(base, token, interfaces.app.settings.max_body_bytes)

    def get(self, query: str) -> Json:
        """Fetches a query or a paging link. The URL must be under the allowed base, as the request carries a token."""
        address = query if re.match(r"\w+:|//", query) else f"{self.base}{'' if query[:1] == '?' else '/'}{query}"
        climbs = re.search(r"(?i)/(\.|%2e){1,2}(/|%2f|;|$)|\\|%5c", address.partition("?")[0])
        if climbs or not address.startswith((f"{self.base}/", f"{self.base}?")):
            raise FetchError("its next page is outside the allowed FHIR server")
        try:
            document = parse(self._download(address))
        except (httpx.HTTPError, httpx.InvalidURL, UnicodeError):
            raise FetchError("the FHIR server did not answer") from None
        except (UnauthorizedError, UnavailableError):
            raise FetchError("the FHIR server gave wardcast no access token") from None
        except InputError:
            raise FetchError("the FHIR server sent no JSON") from None
        if not isinstance(document, dict) or document.get("resourceType") in (None, "OperationOutcome"):
            raise FetchError("the FHIR server sent no data")
        return document

    def _download(self, address: str) -> bytes:
        token = self.token()
        headers = {"Accept": "application/fhir+json"} | ({"Authorization": f"Bearer {token}"} if token else {})
        loop, client = _fetcher()
        in_time = asyncio.wait_for(self._stream(client, address, headers), self.deadline - time.monotonic())
        try:
            return asyncio.run_coroutine_threadsafe(in_time, loop).result()
        except TimeoutError:
            raise FetchError("the FHIR server took too long") from None

    async def _stream(self, client: httpx.AsyncClient, address: str, headers: dict[str, str]) -> bytes:
        body = bytearray()
        async with client.stream("GET", address, headers=headers) as response:
            if response.status_code != 200:
                raise FetchError(f"the FHIR server answered {response.status_code}")
            async for chunk in response.aiter_bytes():
                body += chunk
                if len(body) > self.most_bytes:
                    raise FetchError("the FHIR server's answer is too long")
        return bytes(body)
