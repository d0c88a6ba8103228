"""JSON text, and the resources in it."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

from wardcast.errors import InputError, TooLargeError
from wardcast.ingest.fhir.resources import Reference
from wardcast.services.records.json_size import TOO_MANY_CONTAINERS, has_too_many_containers
from wardcast.services.records.recording import MAX_BATCH_EVENTS

Json = dict[str, Any]
Part = Callable[[str], AbstractContextManager[Any]]

DEEPEST_BUNDLE = 4
_MENTION = re.compile(r'Patient/([^/"?\\]{1,200})')


class Entry(NamedTuple):
    where: str
    resource: Json
    url: str = ""
    """Its `fullUrl`, by which others in its Bundle may refer to it."""
    is_test: bool = False
    """Whether it, or what holds it, is labelled as test data."""

    @property
    def type(self) -> str:
        return str(self.resource["resourceType"])

    @property
    def names(self) -> list[str]:
        own = f"{self.type}/{self.resource['id']}" if self.resource.get("id") else None
        return [name for name in (own, Reference(reference=self.url).target) if name]


def parse(body: bytes) -> Any:
    if has_too_many_containers(body):
        raise TooLargeError(TOO_MANY_CONTAINERS)
    try:
        return json.loads(body, object_pairs_hook=_without_repeats)
    except RecursionError:
        raise InputError("The JSON is nested too deeply.") from None
    except UnicodeDecodeError:
        raise InputError("This is not UTF-8 text. Send JSON in UTF-8.") from None
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}" if error.lineno > 1 else f"column {error.colno}"
        raise InputError(f"This is not JSON: {error.msg}, at {place}. wardcast reads FHIR as JSON only.") from None
    except InputError:
        raise
    except ValueError:
        raise InputError("A number in the JSON has too many digits.") from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> Json:
    if len(content := dict(pairs)) < len(pairs):
        raise InputError("An object in the JSON has a duplicate key. Send each key once.")
    return content


def entries_of(document: Any, part: Part = nullcontext) -> list[Entry]:
    """The resources of one request."""
    entries = list(unpack(document, part=part))
    if len(entries) > MAX_BATCH_EVENTS:
        raise TooLargeError(f"A Bundle may hold {MAX_BATCH_EVENTS} resources. Send it in parts.")
    return entries


def unpack(resource: Any, where: str = "", url: str = "", depth: int = 0, part: Part = nullcontext) -> Iterator[Entry]:
    """The resource itself, or those in it if it is a Bundle. `part` may catch the fault of an entry."""
    if not isinstance(resource, dict) or not isinstance(kind := resource.get("resourceType"), str):
        raise InputError("This is not a FHIR resource: it has no resourceType.", where)
    if not re.fullmatch(r"[A-Z][a-z][A-Za-z]+", kind):
        raise InputError(f"'{kind[:40]}' is not a resourceType. Spell it as FHIR does, such as Observation.", where)
    if kind != "Bundle":
        yield (entry := Entry(where or kind[:40], resource, url, _is_test(resource)))
        if kind == "DiagnosticReport":
            yield from _results_in(entry)
        return
    entries, is_test = resource.get("entry") or [], _is_test(resource)
    if not isinstance(entries, list):
        raise InputError("Send a list of objects.", f"{where or 'Bundle'}.entry")
    if depth >= DEEPEST_BUNDLE:
        raise InputError("Bundles are nested too deeply.", where)
    for index, item in enumerate(entries):
        place = f"{where or 'Bundle'}.entry[{index}]"
        with part(place):
            if not isinstance(item, dict):
                raise InputError("Send an object.", place)
            if isinstance(request := item.get("request"), dict) and request.get("method") in ("DELETE", "PATCH"):
                raise InputError("Send the whole resource. To withdraw it, give it the status entered-in-error.", place)
            inner = item if "resourceType" in item else item.get("resource")
            for entry in unpack(inner, f"{place}.resource", str(item.get("fullUrl") or ""), depth + 1, part):
                yield entry._replace(is_test=True) if is_test else entry


def _is_test(resource: Json) -> bool:
    """HTEST is a security label, though FHIR's own examples carry it as a tag."""
    meta = resource.get("meta")
    labels = [*objects_in(meta.get("security")), *objects_in(meta.get("tag"))] if isinstance(meta, dict) else []
    return any(label.get("code") == "HTEST" for label in labels)


def _results_in(report: Entry) -> Iterator[Entry]:
    """A report's contained Observations, as resources of their own with what the report says of them all."""
    resource, contained = report.resource, objects_in(report.resource.get("contained"))
    specimens = [one for one in contained if one.get("resourceType") == "Specimen"]
    shared: Json = {name: resource[name] for name in ("subject", "meta", "issued") if name in resource}
    times = {name: resource[name] for name in ("effectiveDateTime", "effectivePeriod") if name in resource}
    if len(sampled := objects_in(resource.get("specimen"))) == 1:
        shared["specimen"] = sampled[0]
    # A contained id means nothing outside its report.
    name = resource.get("id") or next((one.get("value") for one in objects_in(resource.get("identifier"))), None)
    for index, result in enumerate(contained):
        if result.get("resourceType") == "Observation":
            has_time = any(field.startswith("effective") for field in result)
            own = {"id": name and f"{name}#{result.get('id') or index}", "contained": specimens}
            own |= {"status": resource["status"]} if resource.get("status") in ("cancelled", "entered-in-error") else {}
            whole = shared | ({} if has_time else times) | result | own
            yield Entry(f"{report.where}.contained[{index}]", whole, is_test=report.is_test)


def patients_mentioned(body: bytes, entries: list[Entry], system: str | None) -> set[str]:
    """Every patient id that a message may mention, even a malformed one. `system` is the site's identifier system."""
    names = set(_MENTION.findall(body.decode(errors="replace").replace("\\/", "/")))
    for entry in entries:
        subject, listed = entry.resource.get("subject"), entry.resource.get("identifier")
        if entry.type == "Patient":
            names.add(own := str(entry.resource.get("id") or ""))
            identifiers = [one for one in objects_in(listed) if not own or (system and one.get("system") == system)]
        else:
            identifiers = objects_in([subject.get("identifier")] if isinstance(subject, dict) else [])
        names.update(str(one.get("value") or "") for one in identifiers)
    return names - {""}


def objects_in(content: Any) -> list[Json]:
    return [item for item in content if isinstance(item, dict)] if isinstance(content, list) else []
