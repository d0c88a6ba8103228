"""The one file in which a site maps its local codes and names its patient identifiers."""

import tomllib
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, ValidationError, model_validator

from wardcast.errors import InputError
from wardcast.ingest.dosage.instructions import read_frequency
from wardcast.record.catalog import ANALYTES, analyte_resembling, drug_resembling, find_analyte, find_drugs
from wardcast.record.events import Strict, Text

ANY = "*"
IGNORE = "ignore"
HEMOLYSIS_INDEX = "hemolysis_index"
BODY_MEASURES = ("weight", "height")
LARGEST_FILE_BYTES = 16 * 2**20


def _analyte(name: str) -> str:
    if name in (IGNORE, HEMOLYSIS_INDEX, *BODY_MEASURES):
        return name
    if analyte := find_analyte(name):
        return analyte.name
    meant = analyte_resembling(name) or f"one of {', '.join((*ANALYTES, *BODY_MEASURES, HEMOLYSIS_INDEX))}"
    raise ValueError(f"'{name}' is not a known analyte. Write {meant}, or {IGNORE}")


def _drug(name: str) -> str:
    if name == IGNORE or find_drugs(name):
        return name
    raise ValueError(f"'{name}' is not a known drug. Write {drug_resembling(name) or 'its generic name'}, or {IGNORE}")


def _frequency(code: str) -> str:
    if read_frequency(code) is None:
        raise ValueError(f"'{code}' is not a known frequency. Write one such as once, daily, BID, Q8H or PRN")
    return code


class CodeMap(Strict):
    """`labs` and `drugs` go by system and then by code. `*` stands for any system, or for its other codes."""

    patient_identifier_system: Text | None = None
    patient_assigning_authority: Text | None = None
    stay_classes: tuple[Text, ...] = ()
    not_given: tuple[Text, ...] = ()
    hemolysis_index_limit: float | None = Field(None, ge=0)
    labs: dict[str, dict[Text, Annotated[Text, AfterValidator(_analyte)]]] = Field({})
    drugs: dict[str, dict[Text, Annotated[Text, AfterValidator(_drug)]]] = Field({})
    units: dict[Text, Text] = Field({})
    frequencies: dict[Text, Annotated[Text, AfterValidator(_frequency)]] = Field({})

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if strays := self.units.keys() & CodeMap.model_fields.keys():
            raise ValueError(f"Move {min(strays)} above the first table")
        if any(codes.get(ANY, IGNORE) != IGNORE for codes in (*self.labs.values(), *self.drugs.values())):
            raise ValueError(f'The code "{ANY}" can only be mapped to {IGNORE}')
        if self.hemolysis_index_limit is None and any(HEMOLYSIS_INDEX in x.values() for x in self.labs.values()):
            raise ValueError("Set hemolysis_index_limit, above which your laboratory calls a sample hemolysed")
        return self

    def find(self, kind: str, system: str, code: str) -> str | None:
        if kind in ("units", "frequencies"):
            return (self.units if kind == "units" else self.frequencies).get(code)
        table = self.labs if kind == "labs" else self.drugs
        return table.get(system, {}).get(code) or table.get(ANY, {}).get(code)


def load_code_map(path: Path | None) -> CodeMap:
    """The file as it is now, so that an edit needs no restart."""
    if path is None:
        return _NO_MAP
    try:
        about = path.stat()
        if about.st_size > LARGEST_FILE_BYTES:
            raise InputError(f"{path}: a code map may have {LARGEST_FILE_BYTES:,} bytes.")
        return _read(path, about.st_mtime_ns, about.st_size)
    except OSError as error:
        raise InputError(f"The code map {path} cannot be read: {error.strerror}. Check WARDCAST_CODE_MAP.") from None


@lru_cache(maxsize=2)
def _read(path: Path, _changed_at: int, _size: int) -> CodeMap:
    try:
        content: dict[str, Any] = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        return CodeMap.model_validate(content)
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not TOML: {error}. Put each system, code and name in straight quotes.") from None
    except ValidationError as error:
        raise InputError(f"{path}: {' '.join(map(_explained, error.errors()[:10]))}") from None


def _explained(fault: Any) -> str:
    cures = {
        "extra_forbidden": f"This name is not known. Use one of {', '.join(CodeMap.model_fields)}",
        "dict_type": 'Put codes under their system, as in [labs."SYSTEM"], or under [labs."*"] for any system',
        "string_type": "Write text in quotes. A system or a code with a dot in it needs quotes too",
    }
    cure = cures.get(fault["type"]) or fault["msg"].removeprefix("Value error, ")
    return f"{'.'.join(map(str, fault['loc'])) or 'The file'}: {cure}."


_NO_MAP = CodeMap()
