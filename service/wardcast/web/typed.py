"""Reading what a person typed into a form."""

import re

from wardcast.errors import InputError

_NUMBER = re.compile(r"[0-9]{1,9}([.,][0-9]{1,6})?|[.,][0-9]{1,6}")
_MAY_BE_THOUSANDS = re.compile(r"[1-9][0-9]{0,2}(,[0-9]{3}|\.[0-9]{2}0)")
_SPACED_THOUSANDS = re.compile(r"[1-9][0-9]{0,2}(\s[0-9]{3})+")


def read_amount(text: str, what: str = "dose") -> float:
    """A decimal comma is understood. A mark that could as well group thousands is never guessed at."""
    text = "".join(text.split()) if _SPACED_THOUSANDS.fullmatch(text.strip()) else text.strip()
    if not _NUMBER.fullmatch(text):
        raise InputError(f"Write the {what} as a number, such as 12.5.")
    value = float(text.replace(",", "."))
    if _MAY_BE_THOUSANDS.fullmatch(text):
        raise InputError(f"Is {text} meant as {value * 1000:.0f} or as {value:g}? Write the {what} as one of those.")
    return value
