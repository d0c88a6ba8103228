import pytest

from tests.ingest.senders import Hospital


@pytest.fixture
def hospital(sqlite_site, tmp_path):
    return Hospital(sqlite_site, tmp_path)


@pytest.fixture
def each_hospital(site, tmp_path):
    """On each kind of database."""
    return Hospital(site, tmp_path)
