"""Real servers on loopback: on a thread of the test process, which is quick, or in a process of their own."""

import os
import subprocess
import sys
import threading
import urllib.error
import urllib.request

from agent_memory.cli.main import run
from agent_memory.config import load_settings
from agent_memory.server import http
from tests.support.waiting import eventually

_HTTP = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def run_impatiently(words):
    """The command line, for a process of its own whose server gives calls a tenth of the time to end."""
    http._DRAIN_SECONDS /= 10
    run(words)


class _Server:
    def __init__(self, environ):
        self.environ = environ
        self.port = int(environ["MEMORY_MCP_PORT"])
        self.origin = f"http://127.0.0.1:{self.port}"
        self.url = f"{self.origin}/mcp"

    def http(self, path, body=None, headers=None):
        """The status and text of a GET, or of a POST when there is a body."""
        sent = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"} | (headers or {})
        try:
            with _HTTP.open(urllib.request.Request(self.origin + path, body, sent), timeout=120) as response:
                return response.status, response.read().decode()
        except urllib.error.HTTPError as error:
            with error:
                return error.code, error.read().decode()


class ThreadServer(_Server):
    def __init__(self, environ, host="127.0.0.1"):
        super().__init__(environ)
        self._server = http.HttpServer(load_settings(environ), host)
        self._thread = threading.Thread(target=self._server.serve_until_stopped, daemon=True)
        self._thread.start()
        eventually(lambda: self._server.started or not self._thread.is_alive())
        assert self._server.started
        self._server.app.context.embedder.wait(200)

    def stop(self):
        self._server.should_exit = True
        self._thread.join(60)
        assert not self._thread.is_alive(), "the server did not stop"


class ProcessServer(_Server):
    def __init__(self, environ, log, command=(sys.executable, "-m", "agent_memory", "serve"), **popen):
        super().__init__(environ)
        self.log = log
        with log.open("ab") as output:
            self.process = subprocess.Popen(command, env=os.environ | environ, stdout=output, stderr=output, **popen)
        try:
            eventually(self._answers)
        except BaseException:
            self.stop()
            raise

    def _answers(self):
        assert self.process.poll() is None, self.log.read_text()
        try:
            return self.http("/health")
        except OSError:
            return None

    def stop(self):
        self.process.kill()
        self.process.wait()
