"""The server that a session starts for itself: one for each port, detached, and replaced after an upgrade."""

# ruff: noqa: PTH109, PTH118, PTH120
import os
import sys
import time
from collections.abc import Callable
from contextlib import suppress

from agent_memory.hooks.transport import Deadline, is_listening, post
from agent_memory.state import locked, read_state, state_folder, write_state

TYPE_CHECKING = False
if TYPE_CHECKING:
    import psutil

_POLL_SECONDS = 0.03
# It listens some time before it answers.
_YOUNG_SECONDS = 15
# By then it has ended itself, unless it hangs.
_STOP_SECONDS = 10
STOP_PATH = "/stop"
PACKAGE = os.path.dirname(os.path.dirname(os.path.realpath(__file__)))


def log_file(port: int) -> str:
    return os.path.join(state_folder("server"), f"{port}.log")


def ensure_running(
    port: int,
    deadline: Deadline,
    wait_longer: Callable[[], None],
    *,
    replace_outdated: bool = False,
    relay: bool = False,
) -> None:
    """Returns once something listens on the port, or the server has failed. Any other server is left as it is."""
    if is_listening(port) and not (replace_outdated and _is_outdated(port)):
        if _is_young(port):
            wait_longer()
        return
    wait_longer()
    with locked(_record_file(port), deadline.time_left()):
        if replace_outdated and _is_outdated(port):
            stop(port)
        if not _process(port) and not is_listening(port):
            deadline.time_left()
            _spawn(port, relay)
    while not is_listening(port) and _process(port):
        time.sleep(min(_POLL_SECONDS, deadline.time_left()))


def wait_for_another_to_start(port: int, seconds: float) -> None:
    """A server that is outdated does not count, as it is about to be replaced."""
    until = time.monotonic() + seconds
    while time.monotonic() < until and (_is_outdated(port) or not (is_listening(port) or _process(port))):
        time.sleep(_POLL_SECONDS)


def stop(port: int) -> bool:
    """Returns when it is gone. False if there was none."""
    import psutil

    if not (process := _process(port)):
        return False
    with suppress(psutil.NoSuchProcess):
        # On Windows, a virtual environment's Python is a launcher, and the server is its child.
        family = [*process.children(recursive=True), process] if sys.platform == "win32" else [process]
        if _ask_to_end(process, port):
            _wait_for(process)
        for member in family:
            with suppress(psutil.NoSuchProcess):
                member.kill()
            _wait_for(member)
    return True


def _ask_to_end(process: "psutil.Process", port: int) -> bool:
    if sys.platform != "win32":
        process.terminate()
        return True
    # There, `terminate` kills, and the server would lose its record of what it has recalled.
    with suppress(OSError):
        return is_listening(port) and post(port, STOP_PATH, {}, b"", Deadline(_STOP_SECONDS))[0] == 204
    return False


def _wait_for(process: "psutil.Process") -> None:
    import psutil

    until = time.monotonic() + _STOP_SECONDS
    with suppress(psutil.NoSuchProcess):
        while process.is_running() and process.status() != psutil.STATUS_ZOMBIE and time.monotonic() < until:
            time.sleep(_POLL_SECONDS)


def last_change(folder: str = PACKAGE) -> int:
    """A version number would miss a `git pull`."""
    entries = [entry for entry in os.scandir(folder) if entry.name != "__pycache__"]
    return max((last_change(one.path) if one.is_dir() else one.stat().st_mtime_ns for one in entries), default=0)


def _spawn(port: int, relay: bool) -> None:
    import subprocess

    # -P: a repository must not be able to stand in for the package.
    command = [
        sys.executable,
        "-P",
        "-m",
        "agent_memory",
        "serve",
        "--port",
        str(port),
        "--detached",
        "--folder",
        os.getcwd(),
        *["--relay"] * relay,
    ]
    quiet, flags = subprocess.DEVNULL, 0
    if sys.platform == "win32":
        flags = subprocess.CREATE_NO_WINDOW | subprocess.CREATE_NEW_PROCESS_GROUP
    # Not in the session's folder, which Windows could not rename or delete for as long as a launcher runs there.
    elsewhere = os.path.dirname(sys.executable)
    server = subprocess.Popen(
        command, stdin=quiet, stdout=quiet, stderr=quiet, cwd=elsewhere, creationflags=flags, start_new_session=True
    )
    record = {"pid": server.pid, "started": time.time(), "package": PACKAGE, "changed": last_change()}
    write_state(_record_file(port), record)


def _process(port: int) -> "psutil.Process | None":
    """The recorded one, unless it has ended. Another process may have its id by now."""
    import psutil

    if not isinstance(pid := read_state(_record_file(port)).get("pid"), int):
        return None
    try:
        words = (process := psutil.Process(pid)).cmdline()
    except psutil.Error:
        return None
    # A process shows no command line for a moment as it starts.
    return process if {str(port), "--detached"} <= set(words) or (not words and _is_young(port)) else None


def _is_young(port: int) -> bool:
    started = read_state(_record_file(port)).get("started")
    return isinstance(started, float) and time.time() - started < _YOUNG_SECONDS


def _is_outdated(port: int) -> bool:
    """Of two installed copies, the newer wins, so that they do not replace each other in turn."""
    if not (record := read_state(_record_file(port))):
        return False
    theirs, ours = record.get("changed"), last_change()
    differs = theirs != ours if record.get("package") == PACKAGE or not isinstance(theirs, int) else theirs < ours
    return differs and _process(port) is not None


def _record_file(port: int) -> str:
    return os.path.join(state_folder("server"), f"{port}.json")
