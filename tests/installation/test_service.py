"""No service manager runs under a test, so each is a stand-in that notes its calls. The definitions are real."""

import os
import plistlib
import shlex
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests.support.homes import stand_in
from tests.support.servers import ProcessServer

pytestmark = [
    pytest.mark.skipif(os.name == "nt", reason="the stand-ins are shell scripts"),
    pytest.mark.usefixtures("home"),
]
# The program; a script that keeps a job's state; and the words that start and remove it.
MANAGERS = {
    "systemd": ("systemctl", "*restart*) touch $on;; *disable*) rm $on;; *is-active*) test -e $on;;", "enable"),
    "launchd": (
        "launchctl",
        "bootstrap*) touch $on;; bootout*) rm $on;; print*) test -e $on && echo state = running;;",
        "bootstrap gui/",
    ),
    "task-scheduler": (
        "schtasks",
        "/Run*) touch $on;; /Delete*) rm $on;; /Query*) test -e $on && echo '\"267009\"';;",
        "/Create /TN agent-memory /XML",
    ),
}
ODD_FOLDER = '100% "odd" $HOME & <more>'


@pytest.mark.parametrize("manager", MANAGERS)
def test_a_service_is_installed_reported_and_removed(cli, manager, home, tmp_path, monkeypatch):
    program, cases, registers = MANAGERS[manager]
    calls = stand_in(tmp_path / "bin", program, monkeypatch, f'on=$0.on; case "$*" in {cases} esac')
    running = tmp_path / "bin" / f"{program}.on"

    def service(*words):
        return cli("service", *words, "--manager", manager)

    service("install", "--dry-run")
    assert not service("status", "--json").json()["installed"] and not calls.read_text()
    service("install")
    service("install")
    status = service("status", "--json").json()
    assert status["running"] and Path(status["definition"]).is_relative_to(home) and registers in calls.read_text()
    running.rename(tmp_path / "crashed")
    assert "not running" in service("status").out
    running.touch()
    service("uninstall")
    assert not running.exists() and not Path(status["definition"]).exists()
    assert "No service" in service("uninstall").out


def test_a_manager_that_refuses_is_quoted_and_leaves_nothing_behind(cli, tmp_path, monkeypatch):
    stand_in(tmp_path / "bin", "systemctl", monkeypatch, "echo Failed to connect to bus >&2; exit 1")
    refused = cli("service", "install", "--manager", "systemd", check=False)
    assert refused.code == 1 and "Failed to connect to bus" in refused.err
    assert not cli("service", "status", "--json", "--manager", "systemd").json()["installed"]
    assert "not on this machine" in cli("service", "install", "--manager", "launchd", PATH="", check=False).err


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")
def test_systemd_accepts_the_unit(cli, tmp_path):
    unit = tmp_path / "agent-memory.service"
    unit.write_text(cli("service", "install", "--dry-run", "--manager", "systemd", MEMORY_INBOX=f"/{ODD_FOLDER}").out)
    checked = subprocess.run(
        ["systemd-analyze", "verify", unit],
        capture_output=True,
        text=True,
        env=os.environ | {"SYSTEMD_LOG_LEVEL": "info"},
    )
    assert checked.returncode == 0 and "agent-memory" not in checked.stderr, checked.stderr
    assert 'Environment="MEMORY_INBOX=/100%% \\"odd\\" $HOME & <more>"' in unit.read_text()


def test_settings_are_carried_over_with_whole_paths_and_without_secrets(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    settings = {"MEMORY_DB": f"{ODD_FOLDER}/m.db", "GOOGLE_API_KEY": "k3y", "OLLAMA_API_BASE": "http://me:k3y@x"}
    done = cli("service", "install", "--dry-run", "--manager", "launchd", **settings)
    job = plistlib.loads(done.out.encode())
    assert job["EnvironmentVariables"]["MEMORY_DB"] == str(tmp_path / ODD_FOLDER / "m.db")
    assert Path(job["ProgramArguments"][0]).is_file() and job["ProgramArguments"][-1] == "serve"
    assert "k3y" not in done.out + done.err and "GOOGLE_API_KEY" in done.err


def test_the_way_to_the_network_is_carried_over_and_the_task_restarts_after_a_crash(cli, tmp_path):
    network = {
        "https_proxy": "http://proxy:3128",
        "SSL_CERT_FILE": str(tmp_path / "ca.pem"),
        "HF_ENDPOINT": "http://hub",
    }
    secrets = {"HF_TOKEN": "k3y", "ALL_PROXY": "me:k3y@proxy:1080"}
    done = cli("service", "install", "--dry-run", "--manager", "launchd", **network, **secrets)
    assert network.items() <= plistlib.loads(done.out.encode())["EnvironmentVariables"].items()
    assert "k3y" not in done.out + done.err and "ALL_PROXY, HF_TOKEN" in done.err
    task = ElementTree.fromstring(
        cli("service", "install", "--dry-run", "--manager", "task-scheduler").out.encode("utf-16")
    )
    assert task.findtext(".//{*}TimeTrigger/{*}Repetition/{*}Interval") == "PT1M"


def test_a_service_that_would_open_another_store_is_refused(cli, tmp_path):
    url = "postgresql://me:k3y@db.example.com/memory"
    refused = cli("service", "install", "--dry-run", MEMORY_DB=url, check=False)
    assert refused.code == 1 and ".env" in refused.err and "k3y" not in refused.err
    (tmp_path / ".env").write_text(f"MEMORY_DB={url}\n")
    assert "k3y" not in cli("service", "install", "--dry-run", MEMORY_DB=url).out


def test_the_scheduled_tasks_command_serves_with_its_settings_and_log(cli, environ, home, tmp_path, cleanup):
    printed = cli("service", "install", "--dry-run", "--manager", "task-scheduler").out
    task = ElementTree.fromstring(printed.encode("utf-16"))
    command = [task.findtext(".//{*}Command"), *shlex.split(task.findtext(".//{*}Arguments"))]
    server = ProcessServer(environ | {"MEMORY_DB": str(tmp_path / "not-this.db")}, tmp_path / "output", command)
    cleanup.callback(server.stop)
    assert server.http("/health")[0] == 200
    assert environ["MEMORY_DB"] in next(home.rglob("server.log")).read_text()
