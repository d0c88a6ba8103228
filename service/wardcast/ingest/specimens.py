"""Whether a sample is of blood, from the words for it."""

import re
from collections.abc import Iterable

from wardcast.record.catalog import plain

NOT_BLOOD_WORDS = frozenset(
    ["ur", "urine", "urin", "urinary", "urc", "urns", "urt", "stool", "stl", "csf", "fluid", "fld", "bdy", "dialysate"]
) | {"diaf", "rbc", "erythrocytes", "sweat", "swt", "pleural", "plr", "ascites", "peritoneal", "saliva", "sal"}
_BLOOD = re.compile(r"\b(serum|plasma|blood(?! (cell|stain|ting)))\b")


def is_not_blood(specimen: Iterable[str]) -> bool:
    """Words that name blood too, such as `serum and urine`, leave it to the test's code."""
    words = plain(" ".join(specimen))
    return not (NOT_BLOOD_WORDS.isdisjoint(words.split()) or _BLOOD.search(words))
