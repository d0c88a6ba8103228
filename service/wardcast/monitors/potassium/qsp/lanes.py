"""Several parameter sets side by side, so that the processor's vector units solve them together.

They share one flat table, with a row for each quantity and a lane for each set. The rows' fixed width lets the compiler
see that they do not overlap. A loop over the lanes stays vectorised as long as it calls no library function.
"""

import numpy as np
from numpy.typing import NDArray

from wardcast.inference.compiled import IN_A_VECTOR, helper

Table = NDArray[np.float64]
Five = tuple[float, float, float, float, float]

LANES = 32
# Each of these is the first of five rows.
INDIVIDUAL, SHARED, KIDNEY, STATE, RATES, BASE, STAGE, MIDDLE_STAGE = range(0, 40, 5)
LOW, HIGH, UNSOLVED, ROWS = range(40, 44)


@helper
def filled_up(count: int) -> int:
    """The lanes to run for so many sets: whole vectors, which are quicker than the sets left over would be."""
    return count + -count % IN_A_VECTOR


@helper
def get(table: Table, row: int, lane: int) -> Five:
    at = row * LANES + lane
    return table[at], table[at + LANES], table[at + 2 * LANES], table[at + 3 * LANES], table[at + 4 * LANES]


@helper
def put(table: Table, row: int, lane: int, values: Five) -> None:
    at = row * LANES + lane
    table[at], table[at + LANES], table[at + 2 * LANES], table[at + 3 * LANES], table[at + 4 * LANES] = values
