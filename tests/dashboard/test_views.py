"""Each page in a real browser, on a store that a server is using."""

import json
import os
import re
import shlex
import subprocess
import sys
import threading
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from agent_memory import operations
from agent_memory.dashboard.cards import SIGNALS
from agent_memory.dashboard.data import REFRESH_SECONDS
from agent_memory.memory.recall import usage
from agent_memory.memory.write import rivals
from agent_memory.retrieval.ranking import WEIGHTS
from agent_memory.store.queries import graph, memories
from agent_memory.store.queries.recalls import Recall
from tests.support.api import Api
from tests.support.client import MemoryClient
from tests.support.ports import reserved_port
from tests.support.rules import NO_DOCSTRINGS, SAID, captured, preference
from tests.support.scripted_provider import ScriptedProvider, sensible
from tests.support.servers import ProcessServer
from tests.support.sessions import Session
from tests.support.waiting import eventually

HOSTILE = (
    '**bold** ![x](http://img.example/a.png) <img src="http://img.example/b.png"><script>alert(1)</script> "]; :red[x]'
)
STEPS = [f"Step {number}." for number in range(1, 301)]
GUIDE = "\n".join(["# Guide", "## Install", *STEPS, "## Roll back", "Use <b>helm rollback</b> to undo a release."])
NEW_CODE = "key = order.idempotency_key\ngateway.charge(order, key=key)"
LONG_LINE = "0123456789 " * 9200 + "THE END"
TRACK_POSITION = """element => {
    const positions = new Set();
    const note = () => positions.add(element.getBoundingClientRect().y);
    new MutationObserver(note).observe(document.body, {subtree: true, childList: true, attributes: true});
    note();
    return positions;
}"""
TRACK_TEXT = """text => {
    const seen = {};
    const note = () => seen.it ||= document.body.textContent.includes(text);
    new MutationObserver(note).observe(document.body, {subtree: true, childList: true});
    return seen;
}"""
CUT_OFF = """main => [...main.querySelectorAll(".am :is(dt, dd, td, article)")]
    .filter(part => part.scrollWidth > part.clientWidth + 1 || part.getBoundingClientRect().right > innerWidth)
    .map(part => part.textContent)"""
STICKS_OUT = """chart => [...chart.querySelectorAll(".node")].filter(node => {
    const box = node.querySelector("path").getBoundingClientRect();
    return box.right > chart.getBoundingClientRect().right
        || [...node.querySelectorAll("text")].some(text => text.getBoundingClientRect().width > box.width);
}).map(node => node.textContent)"""
BETWEEN_REFRESHES_MS = 1500
# They share one dashboard, so they stay on one worker.
# Setting it up can take minutes on a busy machine, which must not count against the first test that needs it.
pytestmark = [pytest.mark.xdist_group("dashboard"), pytest.mark.timeout(func_only=True)]


@pytest.fixture(scope="module")
def bare(tmp_path_factory, start_dashboard, tab):
    """The dashboard alone. There is no store until `site` fills one."""
    folder = tmp_path_factory.mktemp("dashboard")
    config, db = folder / "memory-config.json", folder / "memory.db"
    config.write_text("{}")
    # No test may reach a real client's account.
    (folder / "bin").mkdir()
    (folder / "bin/claude").write_text("#!/bin/sh\nexit 1\n")
    (folder / "bin/claude").chmod(0o755)
    with ScriptedProvider() as provider, reserved_port() as server_port, reserved_port() as page_port:
        environ = provider.environ() | {
            "PATH": f"{folder / 'bin'}{os.pathsep}{os.environ['PATH']}",
            "MEMORY_DB": str(db),
            "MEMORY_CONFIG": str(config),
            "MEMORY_MCP_PORT": str(server_port),
            "MEMORY_BACKUPS": "off",
            "MEMORY_CONSOLIDATE_MINUTES": "off",
            "MEMORY_HOOK_WAIT": "120",
            "XDG_STATE_HOME": str(folder / "state"),
            "CLAUDE_CONFIG_DIR": str(folder / ".claude"),
        }
        del environ["GOOGLE_API_KEY"]
        with start_dashboard(environ, page_port) as dashboard:
            tab.goto(f"{dashboard.origin}/documents")
            # The page reruns itself when the provider has answered, and Streamlit drops a navigation made just then.
            expect(tab.get_by_text("LM Studio answers.")).to_be_visible()
            wait_until_drawn(tab)
            yield SimpleNamespace(folder=folder, config=config, db=db, provider=provider, environ=environ)


@pytest.fixture(scope="module")
def site(bare):
    # The server handles the hooks, so it needs the same state folder as the dashboard.
    server = ProcessServer(bare.environ, bare.folder / "server.log")
    try:
        with MemoryClient(server.url) as client:
            eventually(lambda: "degraded" not in client.call("search_memories", query="ready"))
            yield SimpleNamespace(**vars(bare), client=client, ids=fill(client), shop=work_on_a_shop(bare, client))
    finally:
        server.stop()


def fill(client):
    def save(text, **more):
        return client.call("ingest_memory", text=text, **more)["id"]

    old = save("The Redis cache of the till holds 2 GB.", project="till", kind="fact")
    neighbour = save("The till reads prices from the Redis cache before it asks the database.", project="till")
    client.call("update_memory", id=old, text="The Redis cache of the till holds 8 GB.")
    assert client.call("consolidate_memories", project="till")["consolidated"] == 2
    guide = client.call("load_document", name="guide.md", text=GUIDE, project="manuals", chunk_size=1000)["id"]
    hostile = save(HOSTILE, tags="<i>tag</i>", source="<u>s", project="odd", files=["<u>/f"], recall_when=["<u>cue"])
    return SimpleNamespace(changed=old, neighbour=neighbour, guide=guide, hostile=hostile)


def work_on_a_shop(bare, client):
    """A repository with notes, of which two have lapsed, and a session in it through the real hooks."""
    folder = bare.folder / "shop"
    (folder / "billing").mkdir(parents=True)
    long_ago = datetime.now(UTC) - timedelta(days=9)

    def run(*command, given=None, **more):
        environ = os.environ | bare.environ | more
        return subprocess.run(command, input=given, cwd=folder, env=environ, text=True, capture_output=True, check=True)

    def hook(event, *options, **payload):
        return run(sys.executable, "-m", "agent_memory", "hook", event, *options, given=json.dumps(payload)).stdout

    def save(text, days=1, **more):
        when = (long_ago + timedelta(days=days)).isoformat()
        return client.call("ingest_memory", text=text, project="shop", occurred_at=when, **more)["id"]

    for name in ("billing/limits.py", "billing/charge.py", "billing/refund.py"):
        (folder / name).write_text("MAX_RETRIES = 5\n")
    git = ("git", "-c", "user.name=test", "-c", "user.email=test@example.com")
    for words in (("init",), ("add", "."), ("commit", "-m", "Add billing")):
        run(*git, *words, GIT_COMMITTER_DATE=long_ago.isoformat(timespec="seconds"))
    (folder / "billing/limits.py").write_text("MAX_RETRIES = 2\n")
    shop = SimpleNamespace(
        stale=save("Failed payments are retried `MAX_RETRIES = 5` times, see billing/limits.py."),
        cued=save("Every charge has an idempotency key.", files=["charge.py"], recall_when=["billed twice"]),
        pinned=save("Prices are whole cents.", pinned=True),
        outdated=save("Staging listens on port 5433. Its data is reset every Sunday."),
        current=save("Staging listens on port 6543.", days=2),
    )
    session = Session(hook, bare.folder, folder)
    session.start()
    session.ask("A customer was billed twice, a secret request")
    session.prompt("Stop the double charge")
    session.fire("PreToolUse", tool_name="Read", tool_input={"file_path": "billing/limits.py"})
    session.run("pytest billing", "OperationalError: no such column: charges.key")
    session.run("make db-upgrade")
    session.run("pytest billing")
    session.tool("Edit", "Updated.", file_path=str(folder / "billing/charge.py"), old_string="", new_string=NEW_CODE)
    (folder / "billing/charge.py").write_text(f"MAX_RETRIES = 5\n\n{NEW_CODE}\n")
    session.finish("The retry now reuses the key.")
    run(*git, "commit", "-m", "Reuse the idempotency key", "billing/charge.py")
    shop.folder, shop.session = folder, session
    return shop


def work_without_hooks(site):
    unseen = Session(None, site.folder, site.shop.folder)
    for prompt in ("Add a refund limit", "Now document the limit"):
        unseen.prompt(prompt)
        unseen.answer("It is done.")


@pytest.fixture
def visit(bare, tab):
    """visit("search?query=x") goes there as a link does, and waits until the page is drawn."""

    def follow(url):
        title = url.partition("?")[0].capitalize() or "Overview"
        tab.evaluate(
            "url => { history.pushState({}, '', url); dispatchEvent(new PopStateEvent('popstate')) }", f"/{url}"
        )
        return arrive(tab, title)

    def go(url):
        # Only a new title tells that the page which is being left has gone.
        if tab.get_by_role("heading", level=1).inner_text().lower() == (url.partition("?")[0] or "overview"):
            follow("insights" if url.startswith("memory") else "memory")
        return follow(url)

    yield go
    expect(tab.get_by_test_id("stException")).to_have_count(0)
    assert tab.foreign == []


def arrive(tab, title):
    expect(tab.get_by_role("heading", name=title, level=1)).to_be_visible()
    wait_until_drawn(tab)
    return tab.get_by_test_id("stMain")


def wait_until_drawn(tab):
    """Streamlit draws piece by piece. Until it ends, parts of the last page are still there, and the rest moves."""
    expect(tab.get_by_test_id("stApp")).to_have_attribute("data-test-script-state", "notRunning")


def skip_to_next_refresh(tab):
    tab.clock.fast_forward(REFRESH_SECONDS * 1000)


def refresh_until(tab, locator):
    """Slow answers are kept for a few seconds, and the server writes recalls in the background."""

    def is_there():
        skip_to_next_refresh(tab)
        with suppress(AssertionError):
            expect(locator.first).to_be_attached(timeout=BETWEEN_REFRESHES_MS)
            return True

    if not locator.count():
        eventually(is_there)
    wait_until_drawn(tab)


def tile(main, label):
    return main.locator(".tiles div").filter(has=main.page.locator(f'dt:text-is("{label}")')).locator("dd")


def card(main, memory_id):
    return main.locator(f'article:has(> header > a:text-is("Memory {memory_id}"))')


def press(tab, link):
    wait_until_drawn(tab)
    tab.get_by_role("link", name=link, exact=True).first.click()


def offered(main):
    """The words of each command on the page."""
    lines = "\n".join(main.locator('[data-testid="stCode"] code').all_inner_texts()).splitlines()
    return [words[1:] for line in lines if (words := shlex.split(line, comments=True))]


def opened(bare):
    return Api(settings=bare.environ | {"MEMORY_PROVIDER": "none"})


def enter(field, text):
    field.fill(text)
    field.press("Enter")


def pick(tab, label, option):
    # A long list draws only the options in view.
    (box := tab.get_by_role("combobox", name=label).first).click()
    box.fill(option)
    tab.get_by_role("option", name=option, exact=True).click()


def test_a_new_user_is_told_what_to_run_and_the_pages_follow_the_first_memory(bare, tab, visit, cli, home, new_repo):
    main = visit("documents")
    expect(main.get_by_text("Waiting for the store")).to_be_visible()
    expect(main.locator("code")).to_contain_text("agent-memory install --learn")
    assert not bare.db.exists()
    (new_repo("first") / "docs").mkdir()
    Path("docs/start.md").write_text("How to start.")
    for words in offered(main):
        cli(*words, **bare.environ | {"MEMORY_PROVIDER": "none"})
    refresh_until(tab, main.get_by_text("agent-memory load"))
    cli(*offered(main)[0], **bare.environ | {"MEMORY_PROVIDER": "none"})
    expect(main.get_by_text("Waiting for the store")).to_have_count(0)
    counts = visit("").get_by_test_id("stVegaLiteChart").last.get_by_label("Y-axis").locator("text")
    expect(counts).to_have_text(["0", "1"])
    expect(visit("health").get_by_text("The server is stopped")).to_be_visible()
    expect(main.locator("code")).to_have_text("agent-memory serve")


def test_a_session_shows_what_was_captured_and_each_recall_at_its_action(site, tab, visit):
    main = visit(f"sessions?project=shop&of=shop&session={site.shop.session.id}")
    turn = main.locator(".timeline li").filter(has_text="Stop the double charge")
    refresh_until(tab, turn.get_by_text("on opening"))
    expect(main.locator(".sessions .chosen").last).to_contain_text("1 turn · 1 file · 1 fixed error")
    expect(turn.locator(".asked, .told > summary, .answer")).to_contain_text(
        ["Stop the double charge", "for a prompt", "on opening billing/limits.py", "The retry now reuses the key."]
    )
    expect(card(turn, site.shop.cued)).to_contain_text(re.compile(r"\d+ tokens.*idempotency key"))
    expect(card(turn, site.shop.stale).locator(".text")).to_contain_text("stale: ")
    expect(turn.locator(".failure")).to_contain_text(re.compile("no such column.*make db-upgrade", re.DOTALL))
    brief = main.locator(".told").filter(has_text="in the brief")
    expect(brief).to_contain_text(re.compile("Pinned:.*Prices are whole cents.*Other notes.*by title only", re.DOTALL))
    assert "secret request" not in main.inner_html()
    card(turn, site.shop.cued).get_by_role("link").first.click()
    arrive(tab, "Memory").get_by_role("link", name="for a prompt").last.click()
    expect(arrive(tab, "Sessions").locator(".timeline .asked")).to_have_text("Stop the double charge")


def test_after_a_backdated_correction_a_session_still_shows_the_version_that_it_was_told(site, visit):
    with opened(site) as api:
        note = api.save("The oven holds 40 loaves.", project="bakery", occurred_at="2026-01-05")
        shown = {"project": "bakery", "session": "s", "moment": "prompt", "entries": {note: 9}, "titles": {}}
        for text in (f"[Memory {note}] The oven holds 40 …\n", ""):
            operations.run(operations.RECORD_SHOWN, api.ctx, shown | {"text": text})
        usage.flush(api.ctx)
        api.update_memory(note, text="The oven holds 60 loaves.", occurred_at="2026-01-06")
    told = card(visit("sessions?project=bakery"), note)
    expect(told.locator(".text")).to_have_text(["The oven holds 40 …", "The oven holds 40 loaves."])
    expect(told.get_by_text("changed since")).to_have_count(2)


def test_sessions_are_under_each_of_the_users_days_until_they_are_forgotten(site, tab, visit, cli):
    with opened(site) as api:
        turn = captured(api, "Plan the garden beds", project="garden", at="2026-03-03T01:30Z")
        assert captured(api, "go on", "The beds are planned.", project="garden", at="2026-03-04T17:00Z") == turn
        api.ctx.usage.record((), Recall(project="garden", session="s", moment="start", tokens={turn: 9}))
        usage.flush(api.ctx)
    days = ["Monday, 2026-03-02", "Wednesday, 2026-03-04"]
    main = visit("sessions?project=garden&until=2026-03-04")
    expect(main.locator(".sessions h4")).to_have_text(days[::-1])
    expect(main.locator(".timeline :is(h4, h5)")).to_contain_text([days[0], "17:30", days[1], "09:00"])
    expect(visit("sessions?project=garden&until=2026-03-02").locator(".sessions .when")).to_have_text("17:30–17:30")
    cli(*offered(main)[0], **site.environ)
    expect(visit("sessions?project=garden").get_by_text("There is no session of garden.")).to_be_visible()


def test_the_overview_leads_with_use_and_refreshes_without_disturbing_typing(site, tab, visit):
    main = visit("")
    refresh_until(tab, card(main, site.shop.cued).filter(has_text="1 recall"))
    refresh_until(tab, card(main, site.shop.stale).filter(has_text="is no longer in"))
    expect(tile(main, "Memories")).to_have_text(str(site.client.call("memory_stats")["total_memories"]))
    expect(main.get_by_text("Together:").first).to_be_visible()
    expect(card(main, site.shop.pinned).filter(has_text="recall")).to_have_count(0)
    model = tab.get_by_role("combobox", name="Model")
    model.click()
    model.fill("half-typ")
    site.client.save("A late arrival.", project="pottery")
    refresh_until(tab, main.get_by_text("A late arrival."))
    expect(model).to_have_value("half-typ")
    expect(model).to_be_focused()
    model.press("Escape")
    assert site.config.read_text() == "{}"


def test_the_overview_compares_weeks_without_briefs_and_says_when_capture_has_stopped(site, tab, visit):
    last_week = {"project": "shop", "session": "old", "at": datetime.now(UTC) - timedelta(days=8)}
    with opened(site) as api:
        api.ctx.usage.record((), Recall(**last_week, moment="start", tokens={site.shop.pinned: 30}))
        api.ctx.usage.record((), Recall(**last_week, moment="prompt", tokens={site.shop.cued: 12}))
        usage.flush(api.ctx)
    main = visit("")
    for label, count in {"Recalls this week": 1, "Sessions served": 1, "Tokens, with briefs": 42}.items():
        expect(tile(main, label).locator("small")).to_have_text(f"{count} the week before")
    expect(main.get_by_text("Capture has stopped")).to_have_count(0)
    work_without_hooks(site)
    refresh_until(tab, main.get_by_text("Capture has stopped in shop"))


def test_a_rule_shows_the_users_words_its_sessions_what_it_replaced_and_its_place_in_the_brief(site, tab, visit):
    with opened(site) as api:
        first = captured(api, "always add docstrings to tests, please", hours=30, project="style", session="a")
        api.consolidate_memories(project="style", notes=[preference(first, "Document each test.", "add docstrings")])
        [old] = api.rules(project="style").rules
        said = [captured(api, SAID, hours=hours, project="style", session=f"b{hours}") for hours in (3, 2)]
        api.consolidate_memories(project="style", notes=[preference(said[0], sources=said, replaces=[old.id])])
    rule = visit("rules?project=style").locator("article")
    expect(rule.locator(".text")).to_have_text(NO_DOCSTRINGS)
    expect(rule.locator("q").first).to_contain_text("stop adding docstrings")
    expect(rule).to_contain_text(re.compile("in the brief.*confirmed 1 time.*Replaces.*Document each test", re.DOTALL))
    rule.get_by_role("link", name="Session of").last.click()
    expect(arrive(tab, "Sessions").locator(".timeline .asked")).to_have_text(SAID)


def test_undone_work_is_marked_wherever_its_memory_appears(site, tab, visit):
    with opened(site) as api:
        key = "rewound"
        turn = captured(
            api, "Cache the stock levels in Redis", project="depot", session="d", key=key, files=["stock.py"]
        )
        captured(api, "Read the stock from the table", project="depot", session="d", hours=1, rewinds=[key])
    for url in (
        f"memory?id={turn}",
        "search?query=stock&project=depot",
        "sessions?project=depot",
        "files?project=depot",
    ):
        undone = card(visit(url), turn).first
        expect(undone.locator(".chip.bad")).to_have_text("undone")
        expect(undone.locator(".reason")).to_contain_text("rewound")


def test_review_gives_reasons_marks_what_differs_and_has_a_command_that_settles_it(site, tab, visit, cli):
    earlier = site.client.save("The kiln fires at 1200 degrees. It's cleaned on Fridays.", project="kiln")
    site.client.save("The kiln fires at 1260 degrees.", project="kiln")
    main = visit("review?project=shop")
    expect(card(main, site.shop.stale).locator(".reason")).to_contain_text("no longer in billing/limits.py")
    visit("review?project=kiln")
    expect(main.locator(".rivals mark")).to_have_text([f"The kiln fires at {heat} degrees." for heat in (1200, 1260)])
    expect(main.locator(".rivals mark b")).to_have_text(["1200", "1260"])
    cli(*shlex.split(main.locator("code").first.inner_text())[1:], **site.environ)
    assert site.client.call("get_memories", ids=[earlier])["memories"][0]["text"].strip() == "It's cleaned on Fridays."


def test_each_note_of_a_pair_under_review_has_the_other_in_its_history(site, visit):
    with opened(site) as api:
        pair = [
            api.save(text, project="mill") for text in ("Flour comes by truck.", "We moved deliveries to the barge.")
        ]
        with api.ctx.write() as tx:
            graph.put_edges(tx, [rivals.link(*(memories.require(tx, id_) for id_ in pair), "Flour comes by truck.")])
    for own, other, side in ((*pair, "later: "), (*pair[::-1], "earlier: ")):
        main = visit(f"memory?id={own}")
        expect(card(main, other).filter(has_text=side)).to_be_visible()
        expect(main.get_by_text("It has not changed")).to_have_count(0)


def test_files_shows_the_turn_and_the_commit_that_wrote_each_line(site, tab, visit, cli):
    main = visit("files?project=shop")
    main.locator(".tree").get_by_role("link", name="billing/").click()
    expect(main.locator(".tree a")).to_have_text(["shop/3", "billing/3", "charge.py2", "limits.py1", "refund.py"])
    main.locator(".tree").get_by_role("link", name="charge.py").click()
    expect(main.locator(".blame aside")).to_contain_text(
        [re.compile("^commit.* Add billing$"), re.compile("^turnStop the double charge.* Reuse the idempotency key$")]
    )
    expect(card(main, site.shop.cued)).to_be_visible()
    expect(card(main, site.shop.stale)).to_have_count(0)
    wait_until_drawn(tab)
    cli(*offered(main)[0], **site.environ)
    enter(main.get_by_label("Path"), "charge.py:3-4")
    expect(main.locator(".blame .lines span")).to_have_text(NEW_CODE.splitlines())
    expect(main.locator("article").filter(has_text="wrote charge.py:3-4")).to_contain_text(["Stop the", "Reuse the"])


def test_a_moved_file_keeps_its_memories_and_shows_those_about_its_folder(site, tab, visit, git):
    note = site.client.save("Refunds go back to the same card.", project="shop", files=["billing/refund.py"])
    of_folder = site.client.save("Money is never logged.", project="shop", files=["billing/"])
    git(site.shop.folder, "mv", "billing/refund.py", "billing/repay.py")
    main = visit("files?project=shop&path=billing/repay.py")
    refresh_until(tab, main.get_by_text("was billing/refund.py"))
    for memory_id in (note, of_folder):
        expect(card(main, memory_id)).to_be_visible()


def test_search_explains_each_rank_and_keeps_its_state_through_a_new_project_and_back(site, tab, visit):
    assert set(SIGNALS) == {*WEIGHTS, "linked"}
    main = visit("search")
    enter(main.get_by_label("Query"), "how large is the redis cache?")
    expect(card(main, site.ids.changed).locator(".shares b").first).to_be_visible()
    expect(main.get_by_text(SIGNALS["vector"])).to_be_visible()
    wait_until_drawn(tab)
    pick(tab, "Project", "till")
    expect(tab).to_have_url(re.compile("project=till"))
    wait_until_drawn(tab)
    main.get_by_text("Filters", exact=True).click()
    enter(main.get_by_label("Tags"), "none")
    expect(main.get_by_text("No match passes the filters")).to_be_visible()
    enter(main.get_by_label("Tags"), "")
    expect(card(main, site.ids.neighbour)).to_be_visible()
    wait_until_drawn(tab)
    pick(tab, "Kind", "fact")
    expect(card(main, site.ids.neighbour)).to_have_count(0)
    wait_until_drawn(tab)
    main.get_by_label("Source").fill("half-typ")
    site.client.call("update_memory", id=site.ids.changed, tags="fresh")
    site.client.save("Another project begins.", project="a-new-one")
    refresh_until(tab, main.get_by_text("#fresh"))
    expect(main.get_by_label("Source")).to_have_value("half-typ")
    main.get_by_label("Source").fill("")
    card(main, site.ids.changed).get_by_role("link").first.click()
    arrive(tab, "Memory")
    tab.go_back()
    arrive(tab, "Search")
    for label, value in {"Query": "how large is the redis cache?", "Project": "till", "Kind": "fact"}.items():
        expect(main.locator(f'input[aria-label$="{label}"]')).to_have_value(value)
    expect(main.locator("article")).to_have_count(1)


def test_an_empty_search_pages_past_fifty_and_the_menu_leaves_back_intact(site, tab, visit):
    with opened(site) as api:
        api.save_batch([f"Lesson {number}" for number in range(61)], project="course", kind="commit")
    main = visit("search?project=course&kind=commit&page=5")
    press(tab, "Next")
    expect(main.get_by_text("Lesson 10", exact=True)).to_be_in_viewport()
    press(tab, "Next")
    expect(main.locator("article .text")).to_have_text(["Lesson 0"])
    tab.get_by_test_id("stSidebarNav").get_by_role("link", name="Insights").click()
    arrive(tab, "Insights")
    tab.go_back()
    expect(arrive(tab, "Search").locator("article .text")).to_have_text(["Lesson 0"])
    enter(main.get_by_label("Query"), "lesson")
    expect(tab).to_have_url(re.compile(r"\?project=course&kind=commit&query=lesson$"))


def test_a_link_that_a_running_refresh_has_undone_is_followed_again(site, tab, visit):
    visit(f"memory?id={site.ids.changed}")
    # What Streamlit does when the old page's run ends last.
    tab.evaluate("history.pushState({}, '', '/insights' + location.search)")
    expect(tab).to_have_url(re.compile(rf"/memory\?id={site.ids.changed}$"))
    expect(card(arrive(tab, "Memory"), site.ids.changed).first).to_be_visible()


def test_a_memorys_history_sets_what_has_lapsed_apart_from_what_holds(site, visit):
    main = visit(f"memory?id={site.ids.changed}")
    expect(main.locator("article.inactive").filter(has_text="version 1")).to_contain_text("holds 2 GB")
    expect(main.locator("article:not(.inactive)").filter(has_text="current")).to_contain_text("holds 8 GB")
    expect(card(main, site.ids.neighbour)).to_be_visible()
    enter(main.get_by_label("Id"), f"Memory {site.shop.current}")
    expect(card(main, site.shop.outdated).filter(has_text="version 1").locator(".chip.bad")).to_have_text("outdated")
    for typed, told in {"99999": "There is no memory 99999", "abc": "An id is a whole number"}.items():
        enter(main.get_by_label("Id"), typed)
        expect(main.get_by_text(told)).to_be_visible()


def test_stored_markup_stays_text(site, visit):
    main = visit(f"memory?id={site.ids.hostile}")
    expect(main.locator("article .text").first).to_have_text(HOSTILE)
    expect(main.locator("article").first).to_contain_text(re.compile("#<i>tag</i>.*<u>cue.*<u>/f", re.DOTALL))
    expect(main.locator(".am img, .am script, .am u, .am strong")).to_have_count(0)
    expect(visit("files?project=odd").locator(".tree a").last).to_contain_text("<u>/")
    expect(visit("graph?project=odd").locator(".node").filter(has_text="**bold**")).to_have_count(1)


def test_the_graph_marks_what_has_lapsed_and_keeps_its_project(site, tab, visit):
    main = visit("graph?project=shop")
    expect(main.locator(".node").filter(has_text="OUTDATED")).to_contain_text("5433")
    expect(main.locator(".node").filter(has_text=f"Memory {site.shop.stale} ·")).to_contain_text("STALE")
    site.client.save("Staging of the blog is elsewhere.", project="blog")
    enter(main.get_by_label("Around"), "Staging")
    expect(main.get_by_text("memories that name it")).to_be_visible()
    expect(main.get_by_role("combobox", name="Project")).to_have_value("shop")
    expect(main.locator(".edge").first).to_be_attached()
    expect(main.locator(".node").filter(has_text="blog")).to_have_count(0)


def test_the_graph_fits_the_window_its_labels_their_boxes_and_its_legend_both_themes(site, visit):
    with opened(site) as api:
        for number in range(16):
            api.save(
                f"請求書{number}は毎月末に発行され、Ledger が翌営業日までに顧客の残高と照合する。" * 2, project="wide"
            )
    main = visit("graph?project=wide")
    expect(main.locator(".node").nth(7)).to_be_visible()
    assert main.get_by_test_id("stGraphVizChart").evaluate(STICKS_OUT) == []
    swatches = main.locator(".legend i").evaluate_all("all => all.map(one => getComputedStyle(one).backgroundColor)")
    assert len(swatches) == 5
    for swatch in swatches:
        red, green, blue = (((int(part) / 255 + 0.055) / 1.055) ** 2.4 for part in re.findall(r"\d+", swatch))
        brightness = 0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05
        assert min(1.05 / brightness, brightness / 0.06) >= 3, swatch


def test_nonsense_finds_only_weak_hits_on_the_page_and_in_the_command(site, visit, cli):
    with opened(site) as api:
        api.save("The advisory GHSA-xzzq-qqzz-zqqx is fixed by the package zzq-qqz.", project="hashes")
    expect(visit("search?query=zzzqqq&project=hashes").get_by_text("Weak: even the best hit")).to_be_visible()
    assert "Weak: even the best hit" in cli("search", "zzzqqq", "--project", "hashes", **site.environ).out


def test_projects_are_counted_as_by_status_and_one_with_only_documents_is_listed(site, tab, visit):
    main = visit("projects")
    counts = site.client.call("memory_stats")["by_project"]
    for name in ("till", "manuals"):
        row = main.get_by_role("row").filter(has_text=name)
        expect(row.locator('[data-label="Memories"]')).to_have_text(str(counts.get(name, 0)))
    pick(tab, "Project", "manuals")
    expect(main.locator("article").last).to_contain_text("guide.md")


def test_back_from_a_file_restores_the_project_and_a_link_opens_the_files_project(site, tab, visit):
    box = tab.get_by_role("combobox", name="Project")
    for page in ("Search", "Projects"):
        main = visit(f"{page.lower()}?project=shop")
        card(main, site.shop.stale).get_by_role("link", name="billing/limits.py").click()
        expect(arrive(tab, "Files").locator(".blame")).to_contain_text("MAX_RETRIES = 2")
        expect(box).to_have_value("shop")
        wait_until_drawn(tab)
        tab.go_back()
        arrive(tab, page)
        skip_to_next_refresh(tab)
        expect(box).to_have_value("shop")
        expect(card(main, site.shop.stale)).to_be_visible()
        expect(card(main, site.ids.neighbour)).to_have_count(0)


def test_a_list_that_only_its_filter_leaves_empty_says_so(site, tab, visit):
    for url, told in {
        "sessions?project=manuals&until=2020-01-01": "There is no session of manuals up to 2020-01-01.",
        "rules?project=manuals": "manuals has no rules.",
        "graph?project=manuals": "manuals has no notes.",
        "documents?project=till": "till has no documents.",
    }.items():
        expect(visit(url).get_by_text(told)).to_be_visible()
    press(tab, "Show all")
    expect(tab.get_by_role("link", name="guide.md")).to_be_visible()


def test_a_documents_hit_opens_its_lines_which_stay_when_another_is_loaded(site, tab, visit):
    main = visit("search?query=helm+rollback&project=manuals")
    card(main, site.ids.guide).first.get_by_role("link").first.click()
    expect(arrive(tab, "Documents").locator(".lines div").last).to_contain_text("Use <b>helm rollback</b>")
    expect(main.locator(".lines").get_by_text("Step 1.")).to_have_count(0)
    site.client.call("load_document", name="a-first.md", text="Sorted before the guide.", project="manuals")
    enter(main.get_by_label("Lines"), "3-244")
    expect(main.locator(".lines span")).to_have_text(STEPS[:242])
    main.locator(".tree").get_by_role("link", name="Install").click()
    expect(main.get_by_text("Lines 2-251 of 304")).to_be_visible()
    press(tab, "Next")
    expect(main.get_by_text("Lines 252-304 of 304")).to_be_in_viewport()
    press(tab, "Show as chunks")
    expect(main.locator("article").first).to_contain_text("Step 250.")
    expect(main.get_by_text("# Guide")).to_have_count(0)
    press(tab, "Show as lines")
    expect(main.get_by_text("Lines 252-304 of 304")).to_be_visible()


def test_a_very_long_line_goes_on_on_the_next_page(site, tab, visit):
    long = site.client.call("load_document", name="long.txt", text=LONG_LINE, project="manuals", chunk_size=8000)["id"]
    main = visit(f"documents?document={long}")
    expect(main.get_by_text("Line 1 continues on the next page.")).to_be_visible()
    start = main.locator(".lines span").text_content()
    press(tab, "Next")
    expect(main.locator(".lines span")).to_contain_text("THE END")
    assert start + main.locator(".lines span").text_content() == LONG_LINE


def test_an_insight_stands_above_its_sources(site, visit):
    main = visit("insights")
    expect(main.locator("article").first).to_contain_text("Together:")
    expect(main.locator(".sources").first.locator("article").filter(has_text="holds 8 GB")).to_have_count(1)


def test_nothing_is_cut_off_or_tiny_in_a_narrow_window(site, tab, visit):
    wide = tab.viewport_size
    tab.set_viewport_size({"width": 800, "height": 1000})
    try:
        for url in ("", "projects"):
            main = visit(url)
            expect(main.locator(".am :is(dd, td)").first).to_be_visible()
            assert main.evaluate(CUT_OFF) == [], url
        assert visit("graph").locator(".node text").first.bounding_box()["height"] >= 10
    finally:
        tab.set_viewport_size(wide)


def test_the_next_call_uses_the_model_that_was_picked_and_never_a_part_of_its_name(site, tab, visit):
    def used_after(in_force):
        expect(tab.get_by_test_id("stSidebar").get_by_text(f"In use: {in_force}")).to_be_visible()
        assert site.client.call("query_memory", question="How large is the Redis cache?")["mode"] == "model"
        request = [request for request in site.provider.requests if request.agent == "QueryAgent"][-1]
        return request.api, request.model

    visit("memory")
    refresh_until(tab, tab.get_by_text("LM Studio answers."))
    pick(tab, "Model", "second")
    assert used_after("lmstudio second, from memory-config.json")[1] == "second"
    assert json.loads(site.config.read_text()) == {"provider": "lmstudio", "model": "second"}
    pick(tab, "Provider", "Ollama")
    assert used_after("ollama first")[0] == "ollama"
    model = tab.get_by_role("combobox", name="Model")
    for typed, told in {
        "s": "2 models have 's' in their name",
        "third": "Nothing was changed. Model not found",
    }.items():
        wait_until_drawn(tab)
        enter(model, typed)
        expect(tab.get_by_text(told)).to_be_visible()
        assert json.loads(site.config.read_text())["model"] == "first:latest"
    wait_until_drawn(tab)
    enter(model, "sec")
    expect(tab.get_by_test_id("stSidebar").get_by_text("In use: ollama second")).to_be_visible()
    tab.get_by_role("button", name="Reset to the environment").click()
    assert used_after("lmstudio first, from the environment")[1] == "first"
    assert json.loads(site.config.read_text()) == {}


def test_a_clients_model_is_chosen_only_after_saying_what_that_sends_and_spends(site, tab, visit):
    sidebar = tab.get_by_test_id("stSidebar")
    visit("memory")
    pick(tab, "Provider", "Claude Code")
    expect(sidebar.get_by_text(re.compile("is sent your notes.*spends your Claude Code plan"))).to_be_visible()
    assert json.loads(site.config.read_text()) == {}
    wait_until_drawn(tab)
    sidebar.get_by_role("button", name="Use Claude Code").click()
    expect(sidebar.get_by_text("In use: claude")).to_be_visible()
    site.config.write_text("{}")
    refresh_until(tab, sidebar.get_by_text("In use: lmstudio"))


def test_reset_stays_under_the_mouse_while_the_panel_is_redrawn(site, tab, visit):
    sidebar = tab.get_by_test_id("stSidebar")
    reset = sidebar.get_by_role("button", name="Reset to the environment")
    site.config.write_text(json.dumps({"provider": "lmstudio", "model": "second"}))
    visit("insights")
    expect(sidebar.get_by_text("In use: lmstudio second")).to_be_visible()
    reset.hover()
    positions = reset.evaluate_handle(TRACK_POSITION)
    enter(sidebar.get_by_role("combobox", name="Model"), "first")
    expect(sidebar.get_by_text("In use: lmstudio first, from memory-config.json")).to_be_visible()
    wait_until_drawn(tab)
    assert len(positions.evaluate("set => [...set]")) == 1
    tab.mouse.down()
    tab.mouse.up()
    expect(sidebar.get_by_text("In use: lmstudio first, from the environment")).to_be_visible()


def test_no_page_waits_for_a_provider_that_hangs(site, tab, visit, monkeypatch):
    released = threading.Event()

    class Slow(list):
        def __iter__(self):
            released.wait()
            return super().__iter__()

    monkeypatch.setattr(site.provider, "models", Slow(["slow"]))
    site.config.write_text(json.dumps({"provider": "lmstudio", "model": "slow"}))
    seen = tab.evaluate_handle(TRACK_TEXT, "Waiting for LM Studio to answer")
    try:
        visit("memory")
        expect(tab.get_by_text("In use: lmstudio slow")).to_be_visible()
        assert seen.evaluate("seen => seen.it")
        released.set()
        expect(tab.get_by_text("Waiting for LM Studio")).to_have_count(0)
        site.config.write_text(json.dumps({"provider": "gemini"}))
        refresh_until(tab, tab.get_by_text("Gemini has no key yet. Set GOOGLE_API_KEY"))
        visit("insights")
        assert json.loads(site.config.read_text()) == {"provider": "gemini"}
    finally:
        released.set()
        site.config.write_text("{}")


def test_health_tells_of_a_provider_that_fails_each_call_or_is_off(site, tab, visit, cli):
    main = visit("health")
    refresh_until(tab, main.get_by_text("The server answers at"))
    refresh_until(tab, main.get_by_text("LM Studio answers."))
    site.provider.reply = 500
    try:
        failed = site.client.call("ingest_memory", text="Nobody summarises this.")["id"]
        refresh_until(tab, main.get_by_text(f"The summary of Memory {failed} failed: LM Studio failed with HTTP 500"))
        expect(main.get_by_text("The next attempt is due at")).to_be_visible()
        expect(tab.get_by_text("LM Studio answers.")).to_have_count(0)
        [retry] = offered(main)
        site.config.write_text(json.dumps({"provider": "none"}))
        refresh_until(tab, main.get_by_text("In use: none"))
        assert offered(main) == []
        site.config.write_text("{}")
        site.provider.reply = sensible
        cli(*retry, **site.environ)
        eventually(lambda: "summary" in site.client.call("get_memories", ids=[failed])["memories"][0])
        site.provider.switch_off()
        refresh_until(tab, main.get_by_text("not running"))
    finally:
        site.provider.reply = sensible
        site.provider.switch_off()
        site.provider.switch_on()


def test_every_command_that_a_page_offers_runs(site, tab, visit, cli, home, new_repo, monkeypatch):
    """From another repository, unless the page says where.

    Other tests run those for an empty store, a file's commits and a failed summary. `site` runs `serve`.
    """
    with opened(site) as api:
        note, gone = (api.save(text, project="it's $HOME") for text in ("Replace the OLD TEXT.", "Drop this."))
        api.forget_memory(gone)
        turn = captured(api, SAID, project="it's $HOME", session="-a b")
        api.consolidate_memories(project="it's $HOME", notes=[preference(turn)])
        api.save("The press runs at 40 bar. It is oiled weekly.", project="press", occurred_at="2026-01-05")
        api.save("The press runs at 55 bar.", project="press", files=["press.py"])
    pages = {
        f"memory?id={note}": "update",
        f"memory?id={gone}": "--undo",
        "rules?project=it's+$HOME": "forget",
        "sessions?project=it's+$HOME": "--session",
        "review?project=shop": f" {site.shop.stale} ",
        "review?project=press": "--keep",
        "files?project=shop&path=README.md": "--file",
        "files?project=it's+$HOME": "learn",
        "projects?project=new": "add",
    }
    (site.shop.folder / "README.md").write_text("The shop.\n")
    new_repo("elsewhere")
    for url, expected in pages.items():
        refresh_until(tab, visit(url).locator('[data-testid="stCode"]').filter(has_text=expected))
        for words in offered(tab):
            cli(*words, **site.environ)
    found = site.client.call("get_memories", ids=[note, gone])["memories"]
    assert [(one["text"], one.get("state")) for one in found] == [
        ("Replace the NEW TEXT.", "forgotten"),
        ("Drop this.", None),
    ]
    work_without_hooks(site)
    refresh_until(tab, (main := visit("")).get_by_text("Capture has stopped"))
    monkeypatch.chdir(site.shop.folder)
    doctor, learn, *_ = offered(main)
    assert "No client has our hooks here" in cli(*doctor, check=False, **site.environ).out
    cli(*learn, **site.environ)
    assert site.client.call("search_memories", query="Add a refund limit", project="shop", kind="episode")["results"][
        0
    ]["text"].startswith("Asked: Add a refund")


def test_the_clone_and_the_package_give_streamlit_the_same_settings():
    root = Path(__file__).parents[2]
    clone, package = (place / ".streamlit/config.toml" for place in (root, root / "src/agent_memory/dashboard"))
    assert clone.read_text() == package.read_text()
    assert "gatherUsageStats = false" in clone.read_text()
