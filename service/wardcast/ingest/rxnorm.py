"""An RxNorm release: the names of its concepts from RXNCONSO.RRF, and their NDCs from RXNSAT.RRF."""

import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from wardcast.errors import InputError
from wardcast.ingest.products import LONGEST_NAME, Product
from wardcast.record.catalog import find_drugs, plain
from wardcast.record.products import label_of
from wardcast.services.records.drug_codes import System, ndc_forms
from wardcast.services.records.intake import printable

NAMES_FILE, ATTRIBUTES_FILE = "RXNCONSO.RRF", "RXNSAT.RRF"
COLUMNS = {NAMES_FILE: 18, ATTRIBUTES_FILE: 13}
LONGEST_LINE = 20_000
LARGEST_FILE_BYTES = 2 * 2**30
SYNONYMS = frozenset(["SY", "TMSY", "PSN", "ET"])
_BRANDED = re.compile(r"([^\[\]{}]*)\[([^\[\]]+)\]")


def read_release(path: Path) -> dict[System, dict[str, str]]:
    """From the release's zip, its folder, or RXNCONSO.RRF with any RXNSAT.RRF beside it."""
    try:
        if path.is_file() and zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                return _read(_zipped(archive, NAMES_FILE), _zipped(archive, ATTRIBUTES_FILE))
        names = min(path.rglob(NAMES_FILE), key=lambda found: len(found.parts), default=path) if path.is_dir() else path
        return _read(_on_disk(names, NAMES_FILE), _on_disk(names.with_name(ATTRIBUTES_FILE), ATTRIBUTES_FILE))
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text, or a whole zip. Give the release as it was downloaded.") from None
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, NotImplementedError):
        raise InputError(f"{path} is a damaged or encrypted zip. Download the release again.") from None
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Give the zip, or {NAMES_FILE}.") from None


def _zipped(archive: zipfile.ZipFile, kind: str) -> Iterator[list[str]]:
    # The full release also holds the prescribable subset, one folder further down.
    members = [member for member in archive.infolist() if member.filename.upper().rpartition("/")[2] == kind]
    for member in sorted(members, key=lambda member: member.filename.count("/"))[:1]:
        with archive.open(member) as file:
            yield from _rows(file, member.file_size, kind)


def _on_disk(path: Path, kind: str) -> Iterator[list[str]]:
    if kind == NAMES_FILE or path.exists():
        with path.open("rb") as file:
            yield from _rows(file, path.stat().st_size, kind)


def _rows(file: IO[bytes], size: int, kind: str) -> Iterator[list[str]]:
    if size > LARGEST_FILE_BYTES:
        raise InputError(f"{kind} may have {LARGEST_FILE_BYTES:,} bytes. Give an RxNorm release.")
    text = io.TextIOWrapper(file, encoding="utf-8-sig")
    for number, line in enumerate(iter(lambda: text.readline(LONGEST_LINE), ""), 1):
        if not line.strip("\x1a \t\n"):
            continue
        row = line.split("|")
        if len(row) < COLUMNS[kind] or not row[0].isdigit():
            raise InputError(
                f"Line {number} is not a whole row of {kind}. Give the release's zip, or its {NAMES_FILE}."
            )
        yield row


def _read(concepts: Iterator[list[str]], attributes: Iterator[list[str]]) -> dict[System, dict[str, str]]:
    names: dict[str, str] = {}
    for row in concepts:
        code, source, term_type, name = row[0], row[11], row[12], printable(row[14], 3000)
        if source == "RXNORM" and name and (term_type not in SYNONYMS or code not in names):
            names[code] = name
    if not names:
        raise InputError(f"This holds no RxNorm names. Give the release's zip, or its {NAMES_FILE}.")
    brands = _brands(names)
    names = {code: _short(name) for code, name in names.items()}
    packages = {
        ndc_forms(row[10])[0]: names[row[0]]
        for row in attributes
        if row[8] == "NDC" and row[0] in names and _is_ndc(row[10])
    }
    return {"rxnorm": names, "ndc": packages, "brand": brands}


def _is_ndc(code: str) -> bool:
    return bool(re.fullmatch(r"\d{11}|\d{4,5}-\d{3,4}-\d{1,2}", code))


def _brands(names: dict[str, str]) -> dict[str, str]:
    """The modelled ingredients that all of a brand's products hold. A brand sold only for the skin or eye says so."""
    held: dict[str, list[str]] = {}
    for match in filter(None, map(_BRANDED.fullmatch, names.values())):
        held.setdefault(plain(match[2]), []).append(match[1])
    brands = {}
    for brand, products in held.items():
        shared = [drug for drug in find_drugs(products[0]) if all(drug in find_drugs(each) for each in products)]
        # `And others` keeps a strength on a combination's label from being taken for the modelled ingredient's.
        others = ["others"] * any(" / " in each for each in products)
        is_local = bool(shared) and all(label_of(each).is_local for each in products)
        brands[brand] = (
            " and ".join([*(drug.label for drug in shared), *others]) + " (topical)" * is_local if shared else ""
        )
    return brands


def _short(name: str) -> str:
    """A name that fits an event, and still holds every modelled ingredient."""
    if len(name) > LONGEST_NAME:
        return Product.of(label_of(name)).name if find_drugs(name) else name[:LONGEST_NAME].strip()
    return name
