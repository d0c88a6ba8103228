import os
from contextlib import closing
from importlib import import_module
from pathlib import Path
from pkgutil import walk_packages

import pytest
from hypothesis import HealthCheck, given, settings

import wardcast

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    print_blob=True,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_collection_finish(session):
    """Hypothesis also draws on the constants in whichever of our modules are loaded, and has no setting against it.

    With all of them loaded first, a seeded test gets the same examples alone, in any order and in any worker.
    """
    files = {item.module for item in session.items}
    if any(value is given for file in files for value in vars(file).values()):
        import_module("benchmarks.tacrolimus_accuracy")  # the one benchmark that a test imports
        for module in walk_packages(wardcast.__path__, "wardcast."):
            if module.name.split(".")[1] not in ("__main__", "migrations"):
                import_module(module.name)


@pytest.fixture(scope="session")
def shared():
    """The reference data and real records, whose licences keep them out of the repository.

    Where the folder is there, a test fails if its file is not.
    """
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("it needs the reference data in ../shared, which are not part of the repository")
    return folder


@pytest.fixture(scope="session")
def cluster():
    from tests.postgres import Cluster, programs

    if programs() is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("PostgreSQL's server is not installed")
    with closing(Cluster()) as running:
        yield running


@pytest.fixture
def sqlite_url(tmp_path):
    return f"sqlite:///{tmp_path}/wardcast.db"


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request, sqlite_url):
    """An empty database of each kind."""
    return sqlite_url if request.param == "sqlite" else request.getfixturevalue("cluster").new_database()


@pytest.fixture
def site(database_url):
    """A site on each kind of database."""
    from tests.sites import Site

    with closing(Site(database_url)) as opened:
        yield opened


@pytest.fixture
def sqlite_site(sqlite_url):
    """For tests that storage has no part in."""
    from tests.sites import Site

    with closing(Site(sqlite_url)) as opened:
        yield opened
