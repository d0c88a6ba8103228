"""Rules as data: the hazardous orders that ship, and what a site's `WARDCAST_RULES_FILE` makes of any flag."""

import re
import tomllib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, StringConstraints, ValidationError, model_validator

from wardcast.errors import InputError
from wardcast.monitors.engine.flags import CANNOT_ASSESS, Flag, Severity
from wardcast.monitors.toml_file import line_of
from wardcast.record.catalog import ANALYTES, DRUGS, Drug, remembered
from wardcast.record.events import Number, Strict
from wardcast.record.readings import Side

SHIPPED = Path(__file__).parents[1] / "hazards.toml"
LARGEST_BYTES = 200_000

Name = Annotated[str, StringConstraints(pattern=r"^[a-z][a-z0-9_]{0,63}$")]
Names = Annotated[tuple[Name, ...], Field(min_length=1)]
Words = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=1000)]
Action = Literal["stop", "hold", "switch", "reduce", "start", "give", "test"]
Place = tuple[str | int, ...]

_LEADS: dict[Action, str] = {
    "stop": "Stop {drugs}.",
    "hold": "Hold {drugs}.",
    "switch": "Switch {drugs} to another drug.",
    "reduce": "Reduce {drugs}.",
    "start": "Start {drugs} again.",
    "give": "Review {drugs}.",
    "test": "Test before the next dose of {drugs}.",
}


@remembered
def names_of(drug: Drug) -> frozenset[str]:
    """Those by which a row can name it. A drug that the catalog lacks is known by any word of its name."""
    return frozenset([drug.name, *(drug.classes or drug.name.replace("_", " ").split())])


class Bounds(Strict):
    at_least: Number | None = None
    below: Number | None = None

    @model_validator(mode="after")
    def _has_one_end(self) -> Self:
        if (self.at_least is None) == (self.below is None):
            raise ValueError("Give either `at_least` or `below`")
        return self


class Hazard(Strict):
    """One row. docs/rules.md explains the fields. Drugs are named as the catalog names them, or by class."""

    name: Name
    code: Name
    monitor: Name = "potassium"
    severity: Severity = "warning"
    side: Side | None = None
    title: Words
    action: Action
    target: Name | None = None
    advice: Words | None = None
    reason: Words
    source: Words

    order: Names
    together_with: tuple[Names, ...] = ()
    within_hours: Annotated[Number, Field(gt=0, le=24 * 14)] | None = None
    without: tuple[Name, ...] = ()
    after_stopping: tuple[Name, ...] = ()
    results: dict[Name, Bounds] = Field({})
    started: bool = False
    repeating: bool = False
    infusion: bool = False
    lapsed: bool = False
    faster_than: Annotated[Number, Field(gt=0)] | None = None
    slow_to: Annotated[Number, Field(gt=0)] | None = None
    check: Name | None = None

    @staticmethod
    def names(names: Collection[str], drug: Drug) -> bool:
        return not names_of(drug).isdisjoint(names)

    def concerns(self, drug: Drug) -> bool:
        return self.names(self.order, drug)

    def involves(self, drug: Drug) -> bool:
        return any(self.names(group, drug) for group in (self.order, *self.together_with))

    @property
    def lead(self) -> str:
        return self.advice or _LEADS[self.action]

    @property
    def lead_if_given(self) -> str:
        return "Check the patient, who was just given {drugs}, and review before any more."


class _File(Strict):
    off: tuple[Name, ...] = ()
    other_drugs: tuple[Name, ...] = ()
    severity: dict[Name, Severity] = Field({})
    protocol: dict[Name, Words] = Field({})
    hazard: tuple[dict[str, Any], ...] = ()


@dataclass(frozen=True)
class SiteRules:
    hazards: Sequence[Hazard]
    """The shipped rows with the site's changes, and its own. Those switched off are among them."""
    off: frozenset[str] = frozenset()
    severity: Mapping[str, Severity] = field(default_factory=dict)
    protocol: Mapping[str, str] = field(default_factory=dict)
    """The site's own words, by code."""
    path: Path = SHIPPED
    text: str = ""

    def rows_of(self, monitor: str) -> list[Hazard]:
        """Those in force, at the site's severities."""
        return [
            row.model_copy(update={"severity": self.severity.get(row.code, row.severity)})
            for row in self.hazards
            if row.monitor == monitor and self.off.isdisjoint([row.name, row.code])
        ]

    def applied(self, flag: Flag) -> Flag | None:
        """None for a flag that is switched off. A critical measured result can be neither that nor lowered."""
        if flag.code in self.protocol:
            flag = flag.changed(message=f"{flag.message} Site protocol: {self.protocol[flag.code]}")
        if flag.severity == "critical" and flag.kind == "measured":
            return flag
        if flag.code in self.off:
            return None
        if severity := self.severity.get(flag.code):
            is_raised = flag.severity == "info" != severity
            return flag.changed(severity=severity, caveat=flag.caveat and not is_raised)
        return flag

    def check(self, codes: Collection[str], checks: Mapping[str, Collection[str]]) -> None:
        """Refuses names that no monitor knows. `checks` holds those that each monitor offers, by its name."""
        for index, row in enumerate(tomllib.loads(self.text).get("hazard", [])):
            whole = next(each for each in self.hazards if each.name == row["name"])
            if whole.monitor not in checks:
                raise self.refusal(("hazard", index, "monitor"), f"Use one of {', '.join(checks)}")
            if whole.check and whole.check not in checks[whole.monitor]:
                raise self.refusal(("hazard", index, "check"), f"The {whole.monitor} monitor has no such check")
        known = {*codes, *(row.code for row in self.hazards)}
        named: list[tuple[Place, str]] = [(("off",), code) for code in self.off - {row.name for row in self.hazards}]
        named += [((table, code), code) for table in ("severity", "protocol") for code in getattr(self, table)]
        for place, code in named:
            if code not in known:
                raise self.refusal(place, f"'{code}' is no flag's code. Each monitor's page lists its own")
            if code == CANNOT_ASSESS.code and place[0] != "protocol":
                raise self.refusal(place, f"'{code}' cannot be changed, since a missing forecast must not read as calm")

    def refusal(self, place: Place, why: str) -> InputError:
        key = next((f"`{part}`: " for part in reversed(place) if isinstance(part, str)), "")
        return InputError(f"{self.path}, line {line_of(self.text, place)}: {key}{why.rstrip('.')}.")


@cache
def shipped_rules() -> SiteRules:
    return _parse(SHIPPED, SHIPPED.read_text(encoding="utf-8"), ())


def read_rules(path: Path | None) -> SiteRules:
    if path is None:
        return shipped_rules()
    try:
        if path.stat().st_size > LARGEST_BYTES:
            raise InputError(f"{path} is larger than {LARGEST_BYTES:,} bytes, which is the most for a rules file.")
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: This is not UTF-8. Save the file as UTF-8.") from None
    except OSError as error:
        raise InputError(f"WARDCAST_RULES_FILE names {path}, which cannot be read: {error.strerror}.") from None
    return _parse(path, text, shipped_rules().hazards)


def _parse(path: Path, text: str, shipped: Sequence[Hazard]) -> SiteRules:
    source, rows = SiteRules((), path=path, text=text), {row.name: row for row in shipped}
    place: Place = ()
    try:
        file, seen = _File.model_validate(tomllib.loads(text)), set()
        for index, fields in enumerate(file.hazard):
            place, name = ("hazard", index), str(fields.get("name"))
            if name in seen:
                raise source.refusal((*place, "name"), "An earlier row has this name")
            seen.add(name)
            base = rows[name].model_dump() if name in rows else {"code": name}
            rows[name] = Hazard.model_validate(base | fields)
            _check_names(source, place, rows[name], file.other_drugs)
    except tomllib.TOMLDecodeError as error:
        at = re.search(r"at line (\d+)", str(error))
        raise InputError(f"{path}, line {at[1] if at else len(text.splitlines())}: {error}.") from None
    except ValidationError as error:
        fault = min(error.errors(), key=lambda fault: fault["type"] == "missing")
        why = "There is no such field" if fault["type"] == "extra_forbidden" else fault["msg"]
        raise source.refusal((*place, *fault["loc"]), why.removeprefix("Value error, ")) from None
    return SiteRules(list(rows.values()), frozenset(file.off), file.severity, file.protocol, path, text)


def _check_names(source: SiteRules, place: Place, row: Hazard, others: Sequence[str]) -> None:
    """A misspelt name would make a row that never fires."""
    known = {*DRUGS, *(name for drug in DRUGS.values() for name in drug.classes), *others}
    lists = {"order": row.order, "without": row.without, "after_stopping": row.after_stopping}
    lists |= {"together_with": sum(row.together_with, ()), "target": (row.target,) if row.target else ()}
    for key, names in lists.items():
        for name in set(names) - known:
            why = f"'{name}' is no drug or class of the catalog. If it is spelt right, list it in `other_drugs`"
            raise source.refusal((*place, key), why)
    for name in row.results.keys() - {analyte.measures for analyte in ANALYTES.values()}:
        raise source.refusal((*place, "results", name), "The catalog has no such analyte")
