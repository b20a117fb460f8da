"""Someone who types a page's commands, in order, into one shell."""

import json
import os
import re
import subprocess
import sys
import urllib.request
from pathlib import Path

from tests.support.pages import ROOT, invocation, words
from tests.support.ports import reserved_port
from tests.support.waiting import eventually

_HTTP = urllib.request.build_opener(urllib.request.ProxyHandler({}))
_NEEDS_A_SHELL = re.compile(r"[|&;<>$`*~(\n]")
_INERT = re.compile(r"'[^']*'|\"[^\"$`]*\"|\s#.*")
_EXPECTED_STATUS = re.compile(r"# .*\bexits (?:with )?(\d+)")
_ADDRESS = re.compile(r"\b(?:https?|postgres(?:ql)?)://(?:[^/\s@]*@)?([^/\s'\"?]+)")
# These store or write an address, and call nothing.
_CALLS_NOTHING = re.compile(r"(?:uv run )?(?:agent-memory (?:install|add)|echo|printf|cat) ")
_DUMP_STATE = "import json, os, sys; json.dump([os.getcwd(), dict(os.environ)], open(sys.argv[1], 'w'))"
_HELLO = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "docs", "version": "1"}}


class Reader:
    """The settings are in the environment, and the working folder is a scratch one."""

    def __init__(self, cli, monkeypatch, cleanup, notes):
        self._cli = cli
        self._monkeypatch = monkeypatch
        self._cleanup = cleanup
        self._notes = notes
        self._ports = {"8765": os.environ["MEMORY_MCP_PORT"], "8501": str(cleanup.enter_context(reserved_port()))}
        self._running = {}
        self._names = {"__name__": "__main__"}

    def run_python(self, source):
        exec(compile(source, "<docs>", "exec"), self._names)

    def type(self, command):
        command = re.sub(r"\b(8765|8501)\b", lambda port: self._ports[port[0]], command)
        ours = {f"{host}:{port}" for host in ("127.0.0.1", "localhost") for port in self._ports.values()}
        foreign = set() if _CALLS_NOTHING.match(command) else set(_ADDRESS.findall(command)) - ours
        assert not foreign, f"a test may not call {foreign}: move this to a console block"
        variables, program = invocation(
            word for word in words(command.partition("\n")[0] if "<<" in command else command)
        )
        assert program[:1] not in (["uv"], ["docker"], [".ci/run"], ["pytest"]), "move this to a console block"
        if program[:2] == ["agent-memory", "serve"] or program[:2] == ["python", "server.py"]:
            return self._serve(variables, program)
        if program[:2] == ["agent-memory", "dashboard"] or "streamlit" in program[:3]:
            return self._show_dashboard(variables, program)
        if program[:1] == ["agent-memory"] and program[1:2] != ["hook"] and not _needs_a_shell(command):
            done = self._cli(*program[1:], check=False, **os.environ | variables)
            status, output = done.code, done.out + done.err
        else:
            status, output = self._in_a_shell(command)
        expected = _EXPECTED_STATUS.search(command)
        assert status == (int(expected[1]) if expected else 0), output[-2000:]
        return None

    def _in_a_shell(self, command):
        state = self._notes / "state.json"
        script = re.sub(r"\buv run (?:--(?:extra|group) \S+ )*", "", command)
        done = subprocess.run(
            ["bash", "-aeo", "pipefail", "-c", f'{script}\npython -Sc "{_DUMP_STATE}" "$0"', state],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        if done.returncode == 0:
            folder, variables = json.loads(state.read_text())
            self._monkeypatch.chdir(folder)
            for name in os.environ.keys() - variables.keys():
                self._monkeypatch.delenv(name)
            for name, value in variables.items() - os.environ.items():
                self._monkeypatch.setenv(name, value)
        return done.returncode, done.stdout + done.stderr

    def _serve(self, variables, program):
        if "--stdio" in program:
            hello = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": _HELLO})
            done = subprocess.run(
                _from_the_clone(program),
                env=os.environ | variables,
                input=f"{hello}\n".encode(),
                stdout=subprocess.PIPE,
            )
            assert "result" in json.loads(done.stdout)
            return
        assert "--host" not in program, "a test listens on loopback only: move this to a console block"
        port = self._ports["8765"]
        self._start(variables | {"MEMORY_MCP_PORT": port}, _on_port(program, "--port", port), port, "/health")

    def _show_dashboard(self, variables, program):
        port = self._ports["8501"]
        flag = "--server.port" if "streamlit" in program else "--port"
        quiet = {"STREAMLIT_SERVER_HEADLESS": "true", "BROWSER": "true"}
        self._start(variables | quiet, _on_port(program, flag, port), port, "/_stcore/health")

    def _start(self, variables, program, port, probe):
        """It runs until the page ends, or until another command needs its port."""
        if earlier := self._running.get(port):
            _stop(earlier)
        log = self._notes / f"{port}.log"
        with log.open("wb") as output:
            process = self._running[port] = subprocess.Popen(
                _from_the_clone(program), env=os.environ | variables, cwd=ROOT, stdout=output, stderr=output
            )
        self._cleanup.callback(_stop, process)

        def answers():
            assert process.poll() is None, log.read_text()
            try:
                with _HTTP.open(f"http://127.0.0.1:{port}{probe}", timeout=60):
                    return True
            except OSError:
                return False

        eventually(answers)


def _needs_a_shell(command):
    return _NEEDS_A_SHELL.search(_INERT.sub("", command))


def _on_port(program, flag, port):
    at = program.index(flag) if flag in program else len(program)
    return [*program[:at], flag, port, *program[at + 2 :]]


def _from_the_clone(program):
    program = [word for word in program if word != "&"]
    paths = [str(ROOT / word) if word.endswith(".py") else word for word in program[1:]]
    return [str(Path(sys.executable).with_name(program[0])), *paths]


def _stop(process):
    process.terminate()
    try:
        process.wait(30)
    finally:
        process.kill()
