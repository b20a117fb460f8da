"""A real Streamlit process and a real Chromium. Each takes seconds to start, so the tests of a module share them."""

import os
import shutil
import subprocess
import sys
import urllib.request
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.waiting import eventually

ROOT = Path(__file__).parents[2]
FROM_A_CLONE = ("streamlit", "run", ROOT / "dashboard.py", "--server.port")
PATIENCE_MS = 90_000
STILL = "*, ::before, ::after { animation: none !important; transition: none !important }"
expect.set_options(timeout=PATIENCE_MS)


class Dashboard:
    def __init__(self, environ, port, command=FROM_A_CLONE, **popen):
        self.origin = f"http://127.0.0.1:{port}"
        self.port, words = port, [sys.executable, "-m", *command, str(port)]
        self.process = subprocess.Popen(words, env=os.environ | environ, stdout=subprocess.DEVNULL, **popen)

    def __enter__(self):
        eventually(self._answers)
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()

    def _answers(self):
        assert self.process.poll() is None
        try:
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"{self.origin}/_stcore/health"):
                return True
        except OSError:
            return False


@pytest.fixture(scope="module")
def start_dashboard():
    return Dashboard


@pytest.fixture(scope="module")
def tab():
    """A tab in Los Angeles that refuses every request to another host, and lists them in `foreign`."""
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if not program:
        pytest.skip("needs Chromium on PATH")
    with sync_playwright() as playwright:
        # To emulate a GPU and to animate take much of the CPU time.
        browser = playwright.chromium.launch(executable_path=program, args=["--disable-gpu"])
        size = {"width": 1280, "height": 1000}
        page = browser.new_page(viewport=size, reduced_motion="reduce", timezone_id="America/Los_Angeles")
        page.on("load", lambda page: page.add_style_tag(content=STILL))
        page.set_default_timeout(PATIENCE_MS)
        # Time passes as usual, and a test can also skip ahead to the page's next refresh.
        page.clock.install()
        page.foreign = []

        def refuse(route):
            page.foreign.append(route.request.url)
            route.abort()

        page.route(lambda url: not url.startswith("http://127.0.0.1:"), refuse)
        yield page
        browser.close()
