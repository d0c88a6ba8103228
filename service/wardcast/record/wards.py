"""Wards' names, which each system that feeds a hospital spells in its own way."""

import re
import unicodedata


def ward_key(name: str) -> str:
    """Equal for spellings of one ward, such as `3b` and `3B`."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def natural_order(name: str) -> list[tuple[int, str]]:
    """A sort key that puts `1A` before `10A`, and numbered wards before named ones."""
    parts = re.findall(r"([0-9]+)|([^0-9]+)", ward_key(name))
    return [(0, digits.zfill(20)) if digits else (1, text) for digits, text in parts]
