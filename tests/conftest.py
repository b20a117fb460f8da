"""Fixtures: a scratch store and its settings, with a server, a client, a command line or the Python API on top."""

import asyncio
import gc
import io
import json
import os
import socket
import sys
import time
from contextlib import ExitStack, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import pytest
from hypothesis import HealthCheck, settings

from agent_memory.cli.main import run
from agent_memory.store.sqlite import connections
from tests.support.api import Api
from tests.support.client import MemoryClient
from tests.support.ports import reserved_port
from tests.support.servers import ProcessServer, ThreadServer

pytest_plugins = [
    f"tests.support.{name}"
    for name in ("agent", "files", "hooks", "models", "postgres", "repositories", "sessions", "strangers")
]
settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
collect_ignore = [] if sys.platform == "win32" else ["windows"]
_CHECKOUT = Path(__file__).resolve().parent.parent
SETTING_PREFIXES = ("MEMORY_", "MODEL", "LMSTUDIO_", "OLLAMA_", "GOOGLE_", "GEMINI_")


def pytest_configure(config):
    config.addinivalue_line("markers", "both_backends: run on SQLite and on PostgreSQL")
    # Many of the other tests need a POSIX shell, signals or file modes.
    if sys.platform == "win32" and config.args_source is config.ArgsSource.TESTPATHS:
        config.args = [str(_CHECKOUT / "tests" / "windows")]
    # Whoever runs the tests may have a real store and a real model set up.
    for name in [name for name in os.environ if name.startswith(SETTING_PREFIXES)]:
        del os.environ[name]
    # With ADK loaded, each full collection walks millions of objects that will never be freed.
    gc.set_threshold(50_000, 20, 100)


def pytest_generate_tests(metafunc):
    if metafunc.definition.get_closest_marker("both_backends") and "db" in metafunc.fixturenames:
        metafunc.parametrize("db", ["sqlite", "postgres"], indirect=True)


@pytest.fixture(autouse=True)
def own_state(tmp_path_factory, monkeypatch):
    """Any command records the repository that it runs in."""
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))


@pytest.fixture(scope="session", autouse=True)
def no_waiting_for_the_disk():
    """Only a power cut could tell. Servers and commands in processes of their own still wait."""
    with (
        patch.object(connections, "_PRAGMAS", (*connections._PRAGMAS, "synchronous=OFF")),
        patch("os.fsync", lambda _: None),
    ):
        yield


@pytest.fixture
def db(request, tmp_path):
    """The value of MEMORY_DB."""
    if getattr(request, "param", "sqlite") == "postgres":
        return request.getfixturevalue("postgres_url")
    return str(tmp_path / "store" / "memory.db")


@pytest.fixture(scope="session")
def switched_off():
    """An address of our own that refuses connections, as a provider that is not running does."""
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{bound.getsockname()[1]}"


@pytest.fixture
def reserve_port():
    """reserve_port() gives a port that is this test's own until it ends."""
    with ExitStack() as held:
        yield lambda: held.enter_context(reserved_port())


@pytest.fixture
def environ(db, tmp_path, switched_off, reserve_port):
    """The settings that every other fixture starts from. A test may change them first."""
    return {
        "MEMORY_DB": db,
        "MEMORY_CONFIG": str(tmp_path / "memory-config.json"),
        "MEMORY_MCP_PORT": str(reserve_port()),
        "MEMORY_RELAY_PORT": str(reserve_port()),
        "MEMORY_PROVIDER": "none",
        "MEMORY_MODEL_WAIT": "120",
        "MEMORY_BACKUPS": "off",
        "LMSTUDIO_API_BASE": f"{switched_off}/v1",
        "OLLAMA_API_BASE": switched_off,
        "GOOGLE_GEMINI_BASE_URL": switched_off,
    }


@pytest.fixture
def exported(environ, monkeypatch):
    """The settings as this process's environment variables."""
    for name, value in environ.items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def cleanup(environ):
    """Closes what a test opened, before its database goes."""
    with ExitStack() as stack:
        yield stack


@pytest.fixture(scope="session")
def quick_shutdown():
    """uvicorn sleeps twice for 0.1 s as it stops, which adds up over hundreds of servers."""
    hurried = SimpleNamespace(**vars(asyncio) | {"sleep": lambda seconds: asyncio.sleep(seconds / 10)})
    with patch("uvicorn.server.asyncio", hurried):
        yield


@pytest.fixture
def serve(environ, cleanup, quick_shutdown):
    """serve(**settings) starts a server on a thread."""

    def start(host="127.0.0.1", **more):
        server = ThreadServer(environ | {name: str(value) for name, value in more.items()}, host)
        cleanup.callback(server.stop)
        return server

    return start


@pytest.fixture
def spawn(environ, cleanup, tmp_path):
    """spawn(**settings) starts a server in its own process, for tests that signal or kill it."""

    def start(**more):
        server = ProcessServer(environ | {name: str(value) for name, value in more.items()}, tmp_path / "server.log")
        cleanup.callback(server.stop)
        return server

    return start


@pytest.fixture
def connect(cleanup):
    """connect(url, token=None, **options) gives the official client."""
    return lambda target, **options: cleanup.enter_context(MemoryClient(target, **options))


@pytest.fixture
def server(serve):
    return serve()


@pytest.fixture
def client(server, connect):
    return connect(server.url)


@pytest.fixture
def open_api(environ, cleanup):
    """open_api(**settings) opens the store as one more process would, with no server and no background work."""
    return lambda **more: cleanup.enter_context(
        Api(settings=environ | {name: str(value) for name, value in more.items()})
    )


@pytest.fixture
def api(open_api):
    return open_api()


@pytest.fixture
def ctx(api):
    return api.ctx


@pytest.fixture
def time_zone():
    """UTC for this test, until time_zone(name) sets another."""
    if not hasattr(time, "tzset"):
        pytest.skip("this system cannot change a process's time zone")

    def change(name):
        os.environ["TZ"] = name
        time.tzset()

    with patch.dict(os.environ):
        change("UTC")
        yield change
    time.tzset()


@dataclass
class Finished:
    code: int
    out: str
    err: str

    def json(self):
        return json.loads(self.out)


@pytest.fixture
def cli(environ, monkeypatch, tmp_path_factory):
    """cli(*words, stdin="", check=True, **settings) runs the command line in this process.

    It runs in no repository, unless the test has gone into one.
    """
    outside = tmp_path_factory.mktemp("outside")

    def command(*words, stdin="", check=True, **more):
        out, err = io.TextIOWrapper(io.BytesIO(), "utf-8", newline="", write_through=True), io.StringIO()
        with monkeypatch.context() as scoped, redirect_stdout(out), redirect_stderr(err):
            if Path.cwd().is_relative_to(_CHECKOUT):
                scoped.chdir(outside)
            for name, value in (environ | more).items():
                scoped.setenv(name, str(value))
            given = io.BytesIO(stdin.encode()) if isinstance(stdin, str) else stdin
            scoped.setattr("sys.stdin", io.TextIOWrapper(given, encoding="utf-8"))
            with pytest.raises(SystemExit) as ended:
                run([str(word) for word in words] or None)
        finished = Finished(ended.value.code or 0, out.buffer.getvalue().decode(), err.getvalue())
        assert "This is a bug" not in finished.err, finished.err
        assert not check or finished.code == 0, finished
        return finished

    return command


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """CI installs every program that a test needs, so there a skip is a failure."""
    report = yield
    if report.skipped and os.environ.get("TEST_NO_SKIPS"):
        report.outcome = "failed"
    return report
