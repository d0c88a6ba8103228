import pytest
from typer.testing import CliRunner

from tests.ingest.senders import Hospital
from wardcast.cli import app


@pytest.fixture
def hospital(sqlite_site, tmp_path):
    return Hospital(sqlite_site, tmp_path)


@pytest.fixture
def each_hospital(site, tmp_path):
    """On each kind of database."""
    return Hospital(site, tmp_path)


@pytest.fixture
def command(hospital, sqlite_url):
    def run(*arguments):
        settings = {"WARDCAST_DATABASE_URL": sqlite_url, "WARDCAST_CODE_MAP": str(hospital.map_file)}
        return CliRunner().invoke(app, list(map(str, arguments)), env=settings, catch_exceptions=False)

    hospital.map("")
    return run
