"""Running the server at login, under the user's systemd, launchd or Task Scheduler."""

import getpass
import os
import plistlib
import re
import subprocess
import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path
from shutil import which
from xml.sax.saxutils import escape

import platformdirs
from pydantic import SecretStr

from agent_memory.atomic import atomic_write
from agent_memory.config import Settings, load_settings
from agent_memory.config.env_file import read_env_file
from agent_memory.errors import ConfigError
from agent_memory.installation import ManagerName
from agent_memory.installation.destination import absolute_command

DESCRIPTION = "Long-term memory for coding agents"
_COMMAND_SECONDS = 60
_SYSTEMD_UNIT = "agent-memory.service"
_LAUNCHD_LABEL = "local.agent-memory"
# launchd gives a job 20 s to end before it kills it.
_UNLOAD_SECONDS = 25
_TASK_NAME = "agent-memory"
# By default a task ends after three days or when the mains are unplugged, and runs at a low priority. It is
# restarted only if it fails to start, so a second trigger starts it each minute that it is not running.
_TASK_XML = """\
<?xml version="1.0" encoding="UTF-16"?>
<Task version="1.2" xmlns="http://schemas.microsoft.com/windows/2004/02/mit/task">
  <RegistrationInfo><Description>{description}</Description></RegistrationInfo>
  <Triggers>
    <LogonTrigger><UserId>{user}</UserId></LogonTrigger>
    <TimeTrigger>
      <Repetition><Interval>PT1M</Interval></Repetition>
      <StartBoundary>2000-01-01T00:00:00</StartBoundary>
    </TimeTrigger>
  </Triggers>
  <Principals>
    <Principal id="Author">
      <UserId>{user}</UserId>
      <LogonType>InteractiveToken</LogonType>
      <RunLevel>LeastPrivilege</RunLevel>
    </Principal>
  </Principals>
  <Settings>
    <MultipleInstancesPolicy>IgnoreNew</MultipleInstancesPolicy>
    <DisallowStartIfOnBatteries>false</DisallowStartIfOnBatteries>
    <StopIfGoingOnBatteries>false</StopIfGoingOnBatteries>
    <ExecutionTimeLimit>PT0S</ExecutionTimeLimit>
    <Priority>5</Priority>
  </Settings>
  <Actions Context="Author">
    <Exec>
      <Command>{command}</Command>
      <Arguments>{arguments}</Arguments>
    </Exec>
  </Actions>
</Task>
"""
# Where the default store and the hooks' state are, and how the model hub and the provider are reached.
_PROXIES = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY")
_CERTIFICATES = ("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")
_NETWORK = (*_PROXIES, *map(str.lower, _PROXIES), *_CERTIFICATES, "HF_ENDPOINT", "HF_TOKEN")
# What finds Claude Code or Codex and its sign-in, should it be chosen as the model.
_CLIENTS = ("PATH", "CLAUDE_CONFIG_DIR", "CODEX_HOME")
_CARRIED = re.compile(
    "|".join((*_NETWORK, *_CLIENTS, r"HF_\w+", r"HUGGING_?FACE_HUB_\w+", "XDG_(?:CACHE|DATA|STATE)_HOME"))
)
_BY_PLATFORM = {"darwin": "launchd", "win32": "task-scheduler"}


class Manager(ABC):
    program: str
    encoding = "utf-8"

    @property
    @abstractmethod
    def path(self) -> Path:
        """Of the service's definition."""

    @property
    @abstractmethod
    def log(self) -> str:
        """Where the server's log can be read."""

    @abstractmethod
    def definition(self, variables: Mapping[str, str]) -> str: ...

    @abstractmethod
    def is_running(self) -> bool: ...

    @abstractmethod
    def _start(self) -> None:
        """Register the definition, and start it or start it again."""

    @abstractmethod
    def _stop(self) -> None:
        """Stop and unregister it, even if it never started."""

    def install(self, variables: Mapping[str, str]) -> None:
        before = self.path.read_bytes() if self.path.exists() else None
        with atomic_write(self.path) as file:
            file.write(self.definition(variables).encode(self.encoding))
        try:
            self._start()
        except ConfigError:
            if before is None:
                self.path.unlink()
            else:
                with atomic_write(self.path) as file:
                    file.write(before)
            raise

    def uninstall(self) -> bool:
        """False where there was none."""
        if not self.path.exists():
            return False
        self._stop()
        self.path.unlink()
        return True

    def _run(self, *words: str, check: bool = True) -> subprocess.CompletedProcess[str]:
        advice = "Without a service manager, run `agent-memory serve` yourself."
        if not (program := which(self.program)):
            raise ConfigError(f"{self.program} is not on this machine. {advice}")
        command = " ".join([self.program, *words])
        try:
            done = subprocess.run(
                [program, *words], capture_output=True, text=True, errors="replace", timeout=_COMMAND_SECONDS
            )
        except subprocess.TimeoutExpired:
            raise ConfigError(f"`{command}` did not end within {_COMMAND_SECONDS} s. Try again.") from None
        if check and done.returncode:
            raise ConfigError(f"`{command}` failed: {' '.join((done.stderr or done.stdout).split())}. {advice}")
        return done


class Systemd(Manager):
    program = "systemctl"

    @property
    def path(self) -> Path:
        return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "systemd" / "user" / _SYSTEMD_UNIT

    @property
    def log(self) -> str:
        return f"journalctl --user-unit {_SYSTEMD_UNIT}"

    def definition(self, variables: Mapping[str, str]) -> str:
        lines = [
            "[Unit]",
            f"Description={DESCRIPTION}",
            "",
            "[Service]",
            f"ExecStart={' '.join(map(_quoted, absolute_command()))} serve",
            *(f"Environment={_quoted(f'{name}={value}')}" for name, value in variables.items()),
            "Restart=on-failure",
            "RestartSec=5",
            "",
            "[Install]",
            "WantedBy=default.target",
        ]
        return "\n".join(lines) + "\n"

    def is_running(self) -> bool:
        return self._run("--user", "is-active", _SYSTEMD_UNIT, check=False).returncode == 0

    def _start(self) -> None:
        self._run("--user", "daemon-reload")
        self._run("--user", "enable", _SYSTEMD_UNIT)
        self._run("--user", "restart", _SYSTEMD_UNIT)

    def _stop(self) -> None:
        self._run("--user", "disable", "--now", _SYSTEMD_UNIT)


class Launchd(Manager):
    program = "launchctl"

    @property
    def path(self) -> Path:
        return Path.home() / "Library" / "LaunchAgents" / f"{_LAUNCHD_LABEL}.plist"

    @property
    def log(self) -> str:
        return str(Path.home() / "Library" / "Logs" / "agent-memory.log")

    def definition(self, variables: Mapping[str, str]) -> str:
        job = {
            "Label": _LAUNCHD_LABEL,
            "ProgramArguments": [*absolute_command(), "serve"],
            "EnvironmentVariables": dict(variables),
            "RunAtLoad": True,
            "KeepAlive": {"SuccessfulExit": False},
            # Otherwise its CPU and disk are throttled, and a hook waits for it.
            "ProcessType": "Interactive",
            "StandardErrorPath": self.log,
        }
        return plistlib.dumps(job).decode()

    def is_running(self) -> bool:
        return "state = running" in self._run("print", f"{_domain()}/{_LAUNCHD_LABEL}", check=False).stdout

    def _start(self) -> None:
        self._stop()
        self._run("bootstrap", _domain(), str(self.path))

    def _stop(self) -> None:
        job = f"{_domain()}/{_LAUNCHD_LABEL}"
        self._run("bootout", job, check=False)
        # That can return before the job has gone, and until then it cannot be loaded again.
        deadline = time.monotonic() + _UNLOAD_SECONDS
        while self._run("print", job, check=False).returncode == 0 and time.monotonic() < deadline:
            time.sleep(0.2)


class TaskScheduler(Manager):
    program = "schtasks"
    encoding = "utf-16"

    @property
    def path(self) -> Path:
        return platformdirs.user_data_path("agent-memory", appauthor=False) / "task.xml"

    @property
    def log(self) -> str:
        return str(self.path.with_name("server.log"))

    def definition(self, variables: Mapping[str, str]) -> str:
        """A task has no environment and no log of its own, so `service serve` is given both."""
        windowless = Path(sys.executable).with_name("pythonw.exe")
        words = ["-m", "agent_memory", "service", "serve", "--log", self.log]
        words += [f"{name}={value}" for name, value in variables.items()]
        fields = {
            "description": DESCRIPTION,
            "user": "\\".join(filter(None, [os.environ.get("USERDOMAIN"), getpass.getuser()])),
            "command": str(windowless) if windowless.exists() else sys.executable,
            "arguments": subprocess.list2cmdline(words),
        }
        return _TASK_XML.format_map({name: escape(value) for name, value in fields.items()})

    def is_running(self) -> bool:
        # The status is in the user's language; the last result, 0x41301 for "still running", is not.
        return '"267009"' in self._run("/Query", "/TN", _TASK_NAME, "/FO", "CSV", "/NH", "/V", check=False).stdout

    def _start(self) -> None:
        self._run("/End", "/TN", _TASK_NAME, check=False)
        self._run("/Create", "/TN", _TASK_NAME, "/XML", str(self.path), "/F")
        self._run("/Run", "/TN", _TASK_NAME)

    def _stop(self) -> None:
        if self._run("/Query", "/TN", _TASK_NAME, check=False).returncode == 0:
            self._run("/End", "/TN", _TASK_NAME, check=False)
            self._run("/Delete", "/TN", _TASK_NAME, "/F")


_MANAGERS: dict[str, type[Manager]] = {"systemd": Systemd, "launchd": Launchd, "task-scheduler": TaskScheduler}


def manager_for(name: ManagerName | None) -> Manager:
    return _MANAGERS[name or _BY_PLATFORM.get(sys.platform, "systemd")]()


def service_environment(settings: Settings) -> tuple[dict[str, str], list[str]]:
    """The variables to set, and the names of those left out as secrets. The service reads `.env` for itself."""
    variables = {"MEMORY_CONFIG": str(settings.config_path)}
    secrets = ["GEMINI_API_KEY"] if os.environ.get("GEMINI_API_KEY") else []
    for field, info in Settings.model_fields.items():
        name, value = info.alias or field, getattr(settings, field)
        if not (given := os.environ.get(name, "").strip()):
            continue
        if isinstance(value, SecretStr) or ("://" in given and _has_password(given)):
            secrets.append(name)
        elif field == "allowed_dirs":
            variables[name] = os.pathsep.join(map(str, value))
        else:
            # Paths as they were resolved, since the service starts in another folder.
            variables[name] = str(value) if isinstance(value, Path) or field == "db" else given
    for name, given in sorted(os.environ.items()):
        if given and _CARRIED.fullmatch(name):
            if name.endswith("_TOKEN") or (name in _NETWORK and name not in _CERTIFICATES and _has_password(given)):
                secrets.append(name)
            else:
                variables[name] = str(Path(given).absolute()) if name in _CERTIFICATES else given
    if invalid := [name for name, value in variables.items() if not value.isprintable()]:
        raise ConfigError(f"{invalid[0]} holds a control character, which a service's file cannot. Correct it.")
    if load_settings(variables).db != settings.db:
        dotenv = settings.config_path.with_name(".env")
        raise ConfigError(f"MEMORY_DB may hold a password, so the service would not be told of it. Put it in {dotenv}.")
    return variables, secrets


def network_variables_in_file(settings: Settings) -> dict[str, str]:
    """Those in `.env` that the environment lacks, such as a proxy's URL with its password."""
    found = read_env_file(settings.config_path.with_name(".env"), set(_NETWORK), os.environ)
    return {name: value for name, value in found.items() if name in _NETWORK and name not in os.environ}


def _has_password(url: str) -> bool:
    return "@" in url or "password" in url.lower()


def _quoted(word: str) -> str:
    return '"' + word.replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%") + '"'


def _domain() -> str:
    return f"gui/{os.getuid() if sys.platform != 'win32' else 0}"
