import os
import shutil
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from ducknorm.runtime import environment
from ducknorm.runtime.servers import start_prefect
from ducknorm.runtime.state import State
from tests.project import Project
from tests.proxy import Proxy

for name in list(os.environ):
    if name.startswith(("PREFECT_", "MLFLOW_", "DUCKNORM_")):
        del os.environ[name]
os.environ["XDG_CACHE_HOME"] = str(Path(__file__).parents[1] / ".pytest_cache")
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


@pytest.fixture(scope="session")
def prefect_server(tmp_path_factory):
    """One real server for all tests, standing in for a team's."""
    state = State(tmp_path_factory.mktemp("team"))
    os.environ["PREFECT_HOME"] = str(state.make("client"))
    with start_prefect(state) as server:
        server.wait("/api/health")
        yield {
            "PREFECT_API_URL": f"{server.url}/api",
            "PREFECT_API_AUTH_STRING": state.prefect_password(),
        }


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
