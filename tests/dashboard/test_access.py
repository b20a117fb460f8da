import re
import subprocess
from http.client import HTTPConnection

import pytest
from playwright.sync_api import expect

from tests.dashboard.conftest import FROM_A_CLONE
from tests.support.ports import reserved_port

STREAM = "/_stcore/stream"
UPGRADE = {
    "Connection": "Upgrade",
    "Upgrade": "websocket",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Key": "AAAAAAAAAAAAAAAAAAAAAA==",
}


@pytest.fixture(
    scope="module", params=[FROM_A_CLONE, ("agent_memory", "dashboard", "--port")], ids=["clone", "command"]
)
def dashboard(request, start_dashboard, tmp_path_factory):
    folder = tmp_path_factory.mktemp("access")
    environ = {"MEMORY_DB": str(folder / "memory.db"), "MEMORY_CONFIG": str(folder / "config.json")}
    options = {"command": request.param, "stderr": subprocess.PIPE, "text": True}
    with reserved_port() as port, start_dashboard(environ, port, **options) as started:
        yield started
    started.process.stderr.close()


def status(dashboard, path, headers):
    connection = HTTPConnection("127.0.0.1", dashboard.port)
    try:
        connection.request("GET", path, headers=headers)
        return connection.getresponse().status
    finally:
        connection.close()


def test_another_user_gets_neither_a_page_nor_a_websocket(dashboard, stranger):
    assert (status(dashboard, "/", {}), status(dashboard, STREAM, UPGRADE)) == (200, 101)
    for path, headers in (("/", {}), ("/?token=wrong", {}), ("/_stcore/host-config", {}), (STREAM, UPGRADE)):
        assert stranger.request(dashboard.port, "GET", path, headers=headers)[0] == 403


def test_another_host_name_or_another_sites_page_is_refused(dashboard):
    assert status(dashboard, "/", {"Host": f"example.com:{dashboard.port}"}) == 421
    assert status(dashboard, STREAM, UPGRADE | {"Host": f"example.com:{dashboard.port}"}) == 403
    assert status(dashboard, STREAM, UPGRADE | {"Origin": "http://127.0.0.1:1"}) == 403


def test_a_browser_whose_user_cannot_be_told_gets_in_with_the_printed_link(dashboard, tab):
    tab.set_extra_http_headers({"X-Forwarded-For": "127.0.0.1"})
    assert tab.goto(dashboard.origin).status == 403
    expect(tab.locator("body")).to_contain_text("link with a token")
    link = next(found[0] for line in dashboard.process.stderr if (found := re.search(r"http\S+token=\S+", line)))
    tab.goto(link)
    expect(tab.get_by_role("heading", name="Overview")).to_be_visible()
    assert "token" not in tab.url
