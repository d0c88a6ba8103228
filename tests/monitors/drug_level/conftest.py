from copy import copy

import pytest

from wardcast.record import catalog


@pytest.fixture(autouse=True)
def own_catalog():
    """What a test's model file adds to the catalog is gone after it."""
    tables = [
        (table, copy(table))
        for table in vars(catalog).values()
        if isinstance(table, dict) and "__import__" not in table
    ]
    yield
    for table, before in tables:
        table.clear()
        table.update(before)
    catalog.forget_lookups()
