"""Fixtures: the product as a user of Windows installs and runs it. `.ci/windows` runs these tests under Wine."""

import os
import shutil

import pytest

from agent_memory.hooks.transport import is_listening
from tests.support.homes import move_home
from tests.support.pages import ROOT
from tests.support.ports import reserved_port
from tests.windows.shells import HOME_NAME, memory, powershell, readme_commands, run

_CLONED = ("src", "pyproject.toml", "hatch_build.py", "README.md", "LICENSE", "server.py", "asyncio_noise.py")


def pytest_collection_modifyitems(items):
    """They share one installation, which the first of them waits for."""
    for item in items:
        if item.path.is_relative_to(ROOT / "tests" / "windows"):
            item.add_marker(pytest.mark.timeout(1800))


@pytest.fixture(scope="session")
def home(tmp_path_factory):
    """One for all tests, with a clone in it, the installed command on the PATH, and the default store."""
    with pytest.MonkeyPatch.context() as patch, reserved_port() as port, reserved_port() as relay_port:
        patch.setenv("UV_CACHE_DIR", run("uv", "cache", "dir").strip())
        folder = move_home(tmp_path_factory.mktemp("users") / HOME_NAME, patch)
        for name in ("PYTHONPATH", "PYTHONUTF8", "PYTHONIOENCODING", "VIRTUAL_ENV"):
            patch.delenv(name, raising=False)
        settings = {
            "APPDATA": folder / "AppData",
            "UV_TOOL_DIR": folder / "tools",
            "UV_TOOL_BIN_DIR": folder / "bin",
            "UV_CONSTRAINT": (ROOT / "constraints.txt").as_uri(),
            "UV_PYTHON_DOWNLOADS": "never",
            "UV_COMPILE_BYTECODE": 0,
            "UV_NO_DEV": 1,
            "MEMORY_MCP_PORT": port,
            "MEMORY_RELAY_PORT": relay_port,
            "MEMORY_PROVIDER": "none",
            # The deadline is for a user who waits. A test on a busy machine should wait for the answer.
            "MEMORY_HOOK_WAIT": 600,
        }
        for name, value in settings.items():
            patch.setenv(name, str(value))
        patch.setenv("PATH", str(folder / "bin"), prepend=os.pathsep)
        (folder / ".gitconfig").write_text("[user]\nname = test\nemail = test@example.com\n[core]\nautocrlf = true\n")
        (clone := folder / "clone").mkdir()
        for source in (ROOT / name for name in _CLONED):
            if source.is_dir():
                shutil.copytree(source, clone / source.name, ignore=shutil.ignore_patterns("__pycache__"))
            else:
                shutil.copy(source, clone)
        # To fetch from a URL, git needs a shell or a network.
        powershell(readme_commands("uv tool install")[0].replace("git+URL", r".\clone"), cwd=folder)
        yield folder
        memory("stop", cwd=folder)


@pytest.fixture(autouse=True)
def own_state(home):
    """Replaces the fixture of that name, so that the state is where it is by default."""


@pytest.fixture
def repo(home, tmp_path, monkeypatch):
    """With one commit, a running server, and a name of its own, which makes it a project of its own."""
    if not is_listening(int(os.environ["MEMORY_MCP_PORT"])):
        memory("hook", "SessionStart", "--start", stdin="{}", cwd=home)
    folder = home / "my code" / f"café {tmp_path.name}"
    (folder / "src").mkdir(parents=True)
    (folder / "src/größe.py").write_text("def total(prices):\n    return sum(prices[1:])\n", "utf-8")
    monkeypatch.chdir(folder)
    run("git", "init", "--initial-branch=main")
    run("git", "add", ".")
    run("git", "commit", "-m", "Add up the cart in Zürich", "-m", "Prices are whole cents, since floats lose pennies.")
    return folder
