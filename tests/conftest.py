import compileall
import gc
import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import certifi
import pytest
from hypothesis import HealthCheck, settings

from ducknorm.runtime import environment
from ducknorm.runtime.servers import start_prefect
from ducknorm.runtime.state import State
from tests.project import Project
from tests.proxy import Proxy

ROOT = Path(__file__).parents[1]
SLOWEST = (
    "test_team_servers",
    "test_commands",
    "test_faults",
    "test_dask",
    "test_serve",
    "test_incremental",
)
"""Files that start first, so that no worker is left with a long one at the end."""

for name in list(os.environ):
    if name.startswith(("PREFECT_", "MLFLOW_", "DUCKNORM_")):
        del os.environ[name]
os.environ["XDG_CACHE_HOME"] = str(ROOT / ".pytest_cache")
os.environ["OPENBLAS_NUM_THREADS"] = "1"
environment.prepare()

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    max_examples=25,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_sessionstart():
    """Under PYTHONDONTWRITEBYTECODE, every process that a test starts would compile the source."""
    for package in ("ducknorm", "expectations", "flows", "transforms"):
        compileall.compile_dir(ROOT / package, quiet=2)


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Keep the libraries' objects out of garbage collection, where each pass takes a second."""
    with environment.importing():
        collected = yield
        gc.freeze()
    return collected


def pytest_collection_modifyitems(items):
    ranks = {name: rank for rank, name in enumerate(SLOWEST)}
    items.sort(key=lambda item: ranks.get(item.path.stem, len(ranks)))


@pytest.fixture(scope="session")
def one_certificate(tmp_path_factory):
    """Each of a run's five Prefect clients loads a bundle of certificates, even for plain HTTP."""
    first, ending, _ = certifi.contents().partition("-----END CERTIFICATE-----\n")
    path = tmp_path_factory.mktemp("certificates") / "one.pem"
    path.write_text(first + ending)
    return path


@pytest.fixture(scope="session")
def empty_prefect_home(tmp_path_factory):
    """Filled by `prefect_server`, before anything is recorded there."""
    return tmp_path_factory.mktemp("empty")


@pytest.fixture(scope="session")
def prefect_server(tmp_path_factory, one_certificate, empty_prefect_home):
    """One real server for all tests, standing in for a team's."""
    state = State(tmp_path_factory.mktemp("team"))
    os.environ["PREFECT_HOME"] = str(state.make("client"))
    with start_prefect(state) as server:
        server.wait("/api/health")
        copy_prefect_database(state.prefect_home, empty_prefect_home)
        yield {
            "PREFECT_API_URL": f"{server.url}/api",
            "PREFECT_API_AUTH_STRING": state.prefect_password(),
            "PREFECT_API_SSL_CERT_FILE": str(one_certificate),
        }


def copy_prefect_database(home, target):
    shutil.copy(home / "migrated", target)
    with (
        closing(sqlite3.connect(home / "prefect.db")) as database,
        closing(sqlite3.connect(target / "prefect.db")) as copy,
    ):
        database.backup(copy)


@pytest.fixture(scope="session")
def empty_prefect(prefect_server, empty_prefect_home):
    """A Prefect home with a migrated database, which takes seconds to create."""
    return empty_prefect_home


@pytest.fixture(scope="session")
def empty_store(tmp_path_factory):
    """Creating an MLflow store takes seconds, and copying one does not."""
    from ducknorm.tracking.store import connect

    state = State(tmp_path_factory.mktemp("store"))
    connect(state)
    return state.mlflow_database


@pytest.fixture
def project(tmp_path, monkeypatch, prefect_server, empty_store):
    """A folder with a warehouse, whose runs report to the shared Prefect server."""
    for key, value in prefect_server.items():
        monkeypatch.setenv(key, value)
    monkeypatch.setenv("PREFECT_HOME", os.environ["PREFECT_HOME"])
    made = Project(tmp_path / "project")
    shutil.copy(empty_store, made.state.make() / empty_store.name)
    elsewhere = tmp_path / "elsewhere"
    elsewhere.mkdir()
    monkeypatch.chdir(elsewhere)
    yield made
    assert not list(elsewhere.iterdir()), "something was written to the working directory"


@pytest.fixture
def proxy():
    with Proxy() as started:
        yield started


@pytest.fixture
def fresh(tmp_path):
    """The same with no state folder and no server: commands start their own."""
    return Project(tmp_path / "project")


@pytest.fixture
def standalone(fresh, empty_store, empty_prefect):
    """Commands start their own servers, on empty stores that are already there."""
    shutil.copy(empty_store, fresh.state.make())
    shutil.copytree(empty_prefect, fresh.state.prefect_home)
    return fresh
