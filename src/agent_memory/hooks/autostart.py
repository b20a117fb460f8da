"""The server that a session starts for itself: one for each port, detached, and replaced after an upgrade.

It holds its record open for as long as it lives, so a record that nobody holds is a dead server's, whatever process
has that id now.
"""

# ruff: noqa: PTH107, PTH110, PTH118, PTH120
import _socket
import json
import os
import sys
import time
from collections.abc import Callable

from agent_memory.hooks.transport import Deadline
from agent_memory.state import make_folder_of, read_state, state_folder

_POLL_SECONDS = 0.03
# It listens some time before it answers.
_YOUNG_SECONDS = 15
# By then it has ended itself, unless it hangs.
_STOP_SECONDS = 10
_SIGTERM, _SIGKILL = 15, 9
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
    if is_listening(port):
        record = _running(port)
        if record and replace_outdated and _is_outdated(record):
            wait_longer()
            stop(port, only=record.get("pid"))
        else:
            if isinstance(started := record.get("started"), float) and time.time() - started < _YOUNG_SECONDS:
                wait_longer()
            return
    else:
        wait_longer()
    has_started = False
    while not is_listening(port):
        if (handle := _claim(port)) is not None:
            try:
                if has_started:
                    return
                _spawn(port, handle, relay)
                has_started = True
            finally:
                os.close(handle)
        time.sleep(min(_POLL_SECONDS, deadline.time_left()))


def wait_for_another_to_start(port: int, seconds: float) -> None:
    """A server that is outdated does not count, as it is about to be replaced."""
    until = time.monotonic() + seconds
    while time.monotonic() < until:
        if not _is_outdated(record) if (record := _running(port)) else is_listening(port):
            return
        time.sleep(_POLL_SECONDS)


def stop(port: int, only: object = None) -> bool:
    """Returns when it is gone. False if there was none."""
    pid, began = only, time.monotonic()
    signals = [_SIGTERM, _SIGKILL]
    while os.path.exists(_record_file(port)) and _is_held(port):
        # The record is empty for a moment while a server is being started.
        if isinstance(present := read_state(_record_file(port)).get("pid"), int):
            if present != (pid := pid or present):
                break
            if signals and time.monotonic() - began >= _STOP_SECONDS * (2 - len(signals)):
                try:
                    os.kill(present, signals.pop(0))
                except ProcessLookupError:
                    break
        if time.monotonic() - began > 2 * _STOP_SECONDS:
            raise TimeoutError(f"The server on port {port} did not end. Its record is {_record_file(port)}.")
        time.sleep(_POLL_SECONDS)
    return pid is not None


def _spawn(port: int, handle: int, relay: bool) -> None:
    import subprocess

    # -P: a repository must not be able to stand in for the package.
    command = [sys.executable, "-P", "-m", "agent_memory", "serve", "--port", str(port), "--detached"]
    command += ["--relay"] if relay else []
    quiet = subprocess.DEVNULL
    if sys.platform == "win32":
        flags = subprocess.CREATE_NO_WINDOW | subprocess.CREATE_NEW_PROCESS_GROUP
        server = subprocess.Popen(command, stdin=handle, stdout=quiet, stderr=quiet, creationflags=flags)
    else:
        server = subprocess.Popen(command, stdin=handle, stdout=quiet, stderr=quiet, start_new_session=True)
    record = {"pid": server.pid, "started": time.time(), "package": PACKAGE, "changed": last_change()}
    os.write(handle, json.dumps(record).encode())


def _running(port: int) -> dict[str, object]:
    record = read_state(_record_file(port))
    return record if record and _is_held(port) else {}


def _is_outdated(record: dict[str, object]) -> bool:
    """Of two installed copies, the newer wins, so that they do not replace each other in turn."""
    theirs, ours = record.get("changed"), last_change()
    return theirs != ours if record.get("package") == PACKAGE or not isinstance(theirs, int) else theirs < ours


def last_change(folder: str = PACKAGE) -> int:
    """A version number would miss a `git pull`."""
    entries = [entry for entry in os.scandir(folder) if entry.name != "__pycache__"]
    return max((last_change(one.path) if one.is_dir() else one.stat().st_mtime_ns for one in entries), default=0)


def _is_held(port: int) -> bool:
    if (handle := _claim(port)) is not None:
        os.close(handle)
    return handle is None


def _claim(port: int) -> int | None:
    """The record's file, unless a server or another hook has it."""
    make_folder_of(path := _record_file(port))
    if sys.platform == "win32":
        # There, a file that is open cannot be removed.
        try:
            if os.path.exists(path):
                os.remove(path)
            return os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600)
        except (PermissionError, FileExistsError, FileNotFoundError):
            return None
    import fcntl

    handle = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(handle)
        return None
    # What it holds is a dead server's.
    os.ftruncate(handle, 0)
    return handle


def _record_file(port: int) -> str:
    return os.path.join(state_folder("server"), f"{port}.json")


def is_listening(port: int) -> bool:
    probe = _socket.socket()
    try:
        probe.settimeout(0.3)
        probe.connect(("127.0.0.1", port))
    except OSError as error:
        # Windows tries a closed port for seconds. Elsewhere, no answer means a listener that accepts nobody.
        return isinstance(error, TimeoutError) and sys.platform != "win32"
    finally:
        probe.close()
    return True
