"""Each page in a real browser, on a store that a server is using."""

import json
from pathlib import Path
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from agent_memory.dashboard.data import REFRESH_SECONDS
from tests.support.client import MemoryClient
from tests.support.ports import reserved_port
from tests.support.scripted_provider import ScriptedProvider
from tests.support.servers import ThreadServer
from tests.support.waiting import eventually

HOSTILE = (
    '**bold** ![x](http://img.example/a.png) <img src="http://img.example/b.png"><script>alert(1)</script> "]; :red[x]'
)
GUIDE = "# Guide\n\n## Install\n\nRun the installer.\n\n## Roll back\n\nUse <b>helm rollback</b>.\n"
TRACK_POSITION = """element => {
    const positions = new Set();
    const note = () => positions.add(element.getBoundingClientRect().y);
    new MutationObserver(note).observe(document.body, {subtree: true, childList: true, attributes: true});
    note();
    return positions;
}"""
# They share one dashboard, so they stay on one worker.
pytestmark = pytest.mark.xdist_group("dashboard")


@pytest.fixture(scope="module")
def site(tmp_path_factory, start_dashboard, tab):
    folder = tmp_path_factory.mktemp("dashboard")
    config, db = folder / "memory-config.json", folder / "memory.db"
    config.write_text("{}")
    with ScriptedProvider() as provider, reserved_port() as server_port, reserved_port() as page_port:
        environ = provider.environ() | {
            "MEMORY_DB": str(db),
            "MEMORY_CONFIG": str(config),
            "MEMORY_MCP_PORT": str(server_port),
            "MEMORY_BACKUPS": "off",
        }
        with start_dashboard(environ, page_port) as dashboard:
            tab.goto(dashboard.origin)
            expect(tab.get_by_text("In force")).to_be_visible()
            before = SimpleNamespace(text=tab.locator("body").inner_text(), created=db.exists())
            server = ThreadServer(environ)
            try:
                with MemoryClient(server.url) as client:
                    ids = fill(client)
                    yield SimpleNamespace(**locals())
            finally:
                server.stop()


def fill(client):
    def save(text, **more):
        return client.call("ingest_memory", text=text, **more)["id"]

    for number in range(10):
        save(f"Lesson {number} of the kiln course covers glaze {number * 7}.", project="pottery")
    old = save("The Redis cache of the till holds 2 GB.", project="till", kind="fact")
    neighbour = save("The till reads prices from the Redis cache before it asks the database.", project="till")
    client.call("update_memory", id=old, text="The Redis cache of the till holds 8 GB.")
    assert client.call("consolidate_memories", project="till")["consolidated"] == 2
    client.call("load_document", name="guide.md", text=GUIDE, project="till")
    return SimpleNamespace(changed=old, neighbour=neighbour, hostile=save(HOSTILE, tags="<i>tag</i>", source="<u>s"))


@pytest.fixture
def visit(site, tab):
    def go(title):
        tab.get_by_test_id("stSidebarNav").get_by_role("link", name=title).click()
        expect(tab.get_by_role("heading", name=title, level=1)).to_be_visible()
        wait_until_drawn(tab)
        return tab.get_by_test_id("stMain")

    yield go
    expect(tab.get_by_test_id("stException")).to_have_count(0)
    assert tab.foreign == []


def wait_until_drawn(tab):
    """Streamlit draws piece by piece. Until it ends, parts of the last page are still there, and the rest moves."""
    expect(tab.get_by_test_id("stApp")).to_have_attribute("data-test-script-state", "notRunning")


def skip_to_next_refresh(tab):
    tab.clock.fast_forward(REFRESH_SECONDS * 1000)


def tile(main, label):
    return main.get_by_test_id("stMetric").filter(has_text=label).get_by_test_id("stMetricValue")


def enter(field, text):
    field.fill(text)
    field.press("Enter")


def pick(tab, label, option):
    tab.get_by_role("combobox", name=label).first.click()
    tab.get_by_role("option", name=option, exact=True).click()


def test_before_the_store_exists_it_waits_and_creates_nothing(site):
    assert "Waiting for the store" in site.before.text
    assert not site.before.created


def test_the_overview_counts_pages_and_refreshes_without_disturbing_typing(site, tab, visit):
    main = visit("Overview")
    expect(tile(main, "Memories")).to_have_text("13")
    expect(main.get_by_test_id("stVegaLiteChart")).to_be_visible()
    expect(main.get_by_text("Together:").first).to_be_visible()
    model = tab.get_by_role("combobox", name="Model")
    model.click()
    model.fill("half-typ")
    site.client.save("A late arrival.", project="pottery")
    skip_to_next_refresh(tab)
    expect(main.get_by_text("A late arrival.")).to_be_visible()
    expect(model).to_have_value("half-typ")
    expect(model).to_be_focused()
    model.press("Escape")
    expect(main.get_by_text("Lesson 0 of")).to_have_count(0)
    wait_until_drawn(tab)
    main.get_by_role("button", name="Next").click()
    expect(main.get_by_text("Lesson 0 of")).to_be_visible()
    wait_until_drawn(tab)
    main.get_by_role("button", name="Previous").click()
    expect(main.get_by_text("A late arrival.")).to_be_visible()
    assert site.config.read_text() == "{}"


def test_search_explains_each_rank_and_filters(site, tab, visit):
    main = visit("Search")
    enter(main.get_by_label("Query"), "how large is the redis cache?")
    first = main.locator("article").filter(has_text="holds 8 GB").first
    expect(first.locator(".shares b").first).to_be_visible()
    main.get_by_text("Filters", exact=True).click()
    pick(tab, "Kind", "todo")
    expect(main.locator("article")).to_have_count(0)
    expect(main.get_by_role("status").filter(has_text="ilter")).to_be_visible()


def test_a_memory_shows_its_history_and_neighbours(site, visit):
    main = visit("Memory")
    enter(main.get_by_label("Id"), str(site.ids.changed))
    expect(main.locator("article").filter(has_text="version 1")).to_contain_text("holds 2 GB")
    expect(main.get_by_role("link", name=f"Memory {site.ids.neighbour}", exact=True).first).to_be_visible()
    enter(main.get_by_label("Id"), "99999")
    expect(main.get_by_text("There is no memory 99999")).to_be_visible()


def test_stored_markup_stays_text_on_the_page_that_a_link_leads_to(site, tab, visit):
    visit("Projects")
    main = visit("Overview")
    main.get_by_role("link", name=f"Memory {site.ids.hostile}", exact=True).click()
    expect(main.get_by_role("heading", name="History")).to_be_visible()
    expect(main.locator("article .text").first).to_have_text(HOSTILE)
    expect(main.get_by_text("#<i>tag</i>")).to_be_visible()
    expect(main.locator(".am img, .am script, .am u, .am strong")).to_have_count(0)


def test_the_graph_draws_memories_and_links(site, visit):
    main = visit("Graph")
    picture = main.get_by_test_id("stGraphVizChart")
    expect(picture.locator(".node").filter(has_text="**bold**")).to_have_count(1)
    enter(main.get_by_label("Around"), "Redis")
    expect(picture.locator(".node").filter(has_text="**bold**")).to_have_count(0)
    expect(picture.locator(".node").filter(has_text=f"Memory {site.ids.changed}")).to_have_count(1)
    expect(picture.locator(".edge").first).to_be_attached()


def test_projects_are_counted_and_listed(tab, visit):
    main = visit("Projects")
    expect(main.get_by_role("row").filter(has_text="till").get_by_role("cell").nth(1)).to_have_text("2")
    pick(tab, "Recent memories of", "till")
    expect(main.locator("article")).to_have_count(2)


def test_a_document_shows_its_outline_and_lines(visit):
    main = visit("Documents")
    outline, lines = main.locator("pre").first, main.locator("pre").last
    expect(outline).to_contain_text("Roll back")
    enter(main.get_by_label("Lines"), "9")
    expect(lines).to_have_text("Use <b>helm rollback</b>.")


def test_an_insight_stands_above_its_sources(visit):
    main = visit("Insights")
    expect(main.locator("article").first).to_contain_text("Together:")
    expect(main.locator(".sources").first.locator("article").filter(has_text="holds 8 GB")).to_have_count(1)


def test_the_next_call_uses_the_model_that_was_picked_or_typed(site, tab, visit):
    def used_after(in_force):
        expect(tab.get_by_test_id("stSidebar").get_by_text(f"In force: {in_force}")).to_be_visible()
        assert site.client.call("query_memory", question="How large is the Redis cache?")["mode"] == "model"
        request = [request for request in site.provider.requests if request.agent == "QueryAgent"][-1]
        return request.api, request.model

    visit("Projects")
    expect(tab.get_by_test_id("stSidebar").get_by_text("LM Studio answers.")).to_be_visible()
    pick(tab, "Model", "second")
    assert used_after("lmstudio second, from memory-config.json")[1] == "second"
    assert json.loads(site.config.read_text()) == {"provider": "lmstudio", "model": "second"}
    pick(tab, "Provider", "Ollama")
    assert used_after("ollama first")[0] == "ollama"
    enter(tab.get_by_role("combobox", name="Model"), "typed:7b")
    expect(tab.get_by_test_id("stSidebar").get_by_text("In force: ollama typed:7b")).to_be_visible()
    tab.get_by_role("button", name="Reset to the environment").click()
    assert used_after("lmstudio first, from the environment")[1] == "first"
    assert json.loads(site.config.read_text()) == {}


def test_reset_stays_under_the_mouse_while_the_panel_is_redrawn(site, tab, visit):
    sidebar = tab.get_by_test_id("stSidebar")
    reset = sidebar.get_by_role("button", name="Reset to the environment")
    site.config.write_text(json.dumps({"provider": "lmstudio", "model": "second"}))
    visit("Insights")
    expect(sidebar.get_by_text("In force: lmstudio second")).to_be_visible()
    reset.hover()
    positions = reset.evaluate_handle(TRACK_POSITION)
    enter(sidebar.get_by_role("combobox", name="Model"), "missing")
    expect(sidebar.get_by_text("In force: lmstudio missing")).to_be_visible()
    wait_until_drawn(tab)
    assert len(positions.evaluate("set => [...set]")) == 1
    tab.mouse.down()
    tab.mouse.up()
    expect(sidebar.get_by_text("In force: lmstudio first, from the environment")).to_be_visible()


def test_health_tells_when_the_provider_stops_answering(site, tab, visit):
    def told_after_a_refresh():
        skip_to_next_refresh(tab)
        wait_until_drawn(tab)
        return main.get_by_text("not running").is_visible()

    main = visit("Health")
    expect(tile(main, "Set aside")).to_have_text("0")
    expect(main.get_by_text("LM Studio answers.")).to_be_visible()
    site.provider.switch_off()
    try:
        # The dashboard caches the provider's last answer for a few seconds.
        eventually(told_after_a_refresh)
    finally:
        site.provider.switch_on()


def test_the_clone_and_the_package_give_streamlit_the_same_settings():
    root = Path(__file__).parents[2]
    clone, package = (place / ".streamlit/config.toml" for place in (root, root / "src/agent_memory/dashboard"))
    assert clone.read_text() == package.read_text()
    assert "gatherUsageStats = false" in clone.read_text()
