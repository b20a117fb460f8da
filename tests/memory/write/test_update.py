"""Supersedes, updates and what held when."""

import threading

import pytest

from tests.support.scripted_provider import ScriptedProvider, sensible
from tests.support.waiting import eventually


def texts_at(agent, moment, query=""):
    return [hit["text"] for hit in agent.hits(query, as_of=moment)]


@pytest.mark.both_backends
def test_each_link_of_a_chain_holds_in_its_own_time(agent):
    first = agent.save("Mail goes through Sendmail.", occurred_at="2024-01-01")
    second = agent.save("Mail goes through Exim.", occurred_at="2024-06-01", supersedes=[first])
    third = agent.ingest("Mail goes through Postfix.", occurred_at="2025-01-01", supersedes=[second])

    assert third["superseded"] == [second] and "similar" not in third
    assert agent.ids("mail") == [third["id"]]
    assert [agent.ids("mail", as_of=day) for day in ("2023-01-01", "2024-03-01", "2024-09-01")] == [
        [],
        [first],
        [second],
    ]
    for member in (first, second, third["id"]):
        chain = agent.memory(member, history=True)["versions"]
        assert [(link["id"], link.get("valid_until", "")[:10]) for link in chain] == [
            (first, "2024-06-01"),
            (second, "2025-01-01"),
            (third["id"], ""),
        ]


def test_a_write_with_an_unknown_id_to_supersede_changes_nothing(agent):
    old = agent.save("Mail goes through Sendmail.")
    assert "777" in agent.error("ingest_memory", text="Mail goes through Exim.", supersedes=[old, 777])
    assert agent.ids() == [old]


def test_superseding_an_old_link_leaves_its_successor_and_says_so(agent):
    first = agent.save("Lunch is catered.")
    second = agent.save("Bring your own food.", supersedes=[first])
    reply = agent.ingest("There is a canteen.", supersedes=[first])
    assert f"by Memory {second}" in reply["note"] and "superseded" not in reply
    assert set(agent.ids()) == {second, reply["id"]}


def test_a_repeat_cannot_supersede_itself(agent):
    saved = agent.save("Lunch is catered.")
    assert agent.save("Lunch is catered.", supersedes=[saved]) == saved
    assert agent.ids() == [saved]


@pytest.mark.both_backends
def test_an_update_keeps_the_old_text_for_its_time(agent):
    saved = agent.save("The wiki is called Almanac.", occurred_at="2024-01-01", tags=["docs"])
    reply = agent.call("update_memory", id=saved, text="The wiki is called Codex.", occurred_at="2024-06-01")

    assert reply == {"id": saved, "version": 2}
    assert (agent.ids("codex"), agent.ids("almanac"), agent.ids("docs")) == ([saved], [], [saved])
    assert texts_at(agent, "2024-03-01") == texts_at(agent, "2024-03-01", "almanac") == ["The wiki is called Almanac."]
    assert texts_at(agent, "2024-07-01", "wiki") == ["The wiki is called Codex."]
    assert agent.related(entity="Codex") == [saved] and agent.related(entity="Almanac") == []


def test_an_update_renews_the_vectors(full_agent):
    saved = full_agent.save("The office cat sleeps on the radiator.")
    full_agent.save("Invoices are due within a month.")
    full_agent.call("update_memory", id=saved, text="The database is copied to tape every night.")
    assert full_agent.ids("backup schedule", mode="semantic")[0] == saved
    assert saved not in full_agent.ids("kitten napping", mode="semantic")


def test_labels_are_versioned_and_can_be_cleared(agent):
    saved = agent.save("Lunch is catered.", tags=["food"], pinned=True)
    agent.call("update_memory", id=saved, tags=[], pinned=False, kind="fact", importance="high")
    memory = agent.memory(saved, history=True)
    assert [(link["tags"], link["pinned"], link["kind"]) for link in memory["versions"]] == [
        (["food"], True, "general"),
        ([], False, "fact"),
    ]
    assert agent.ids("food") == agent.ids(tags=["food"]) == []
    again = agent.call("update_memory", id=saved, text="Lunch is catered.", kind="fact")
    assert again["version"] == 2 and "Nothing changed" in again["note"]


def test_an_edit_of_labels_does_not_outlast_a_backdated_successor(agent):
    old = agent.save("Lunch is catered.", occurred_at="2024-01-01")
    agent.call("update_memory", id=old, tags=["food"])
    new = agent.save("Bring your own food.", occurred_at="2024-06-01", supersedes=[old])
    assert (agent.ids(as_of="2024-03-01"), agent.ids(as_of="2024-09-01")) == ([old], [new])


def test_an_update_that_cannot_be_made_names_the_way_out(agent):
    old = agent.save("Lunch is catered.")
    new = agent.save("Bring your own food.", supersedes=[old])
    document = agent.call("load_document", name="menu.md", text="Soup.")["id"]
    assert f"Update Memory {new}" in agent.error("update_memory", id=old, text="Soup.")
    assert "loading it again" in agent.error("update_memory", id=document, text="Stew.")
    assert "nothing to change" in agent.error("update_memory", id=new)
    assert "empty" in agent.error("update_memory", id=new, text=" ")
    assert "999" in agent.error("update_memory", id=999, pinned=True)


def test_feedback_orders_equals_and_never_beats_a_better_match(full_agent):
    first, second = (full_agent.save("Restart the queue worker after a deploy.", project=name) for name in "ab")
    other = full_agent.save("The queue dashboard is on the intranet.")
    for favoured, slighted in ((first, second), (second, first)):
        for _ in range(12):
            votes = full_agent.call("update_memory", id=favoured, feedback="helpful")
            full_agent.call("update_memory", id=slighted, feedback="misleading")
            full_agent.call("update_memory", id=other, feedback="helpful")
        assert votes == {"id": favoured, "version": 1, "feedback": 5}
        assert full_agent.ids("restart the queue worker")[:2] == [favoured, slighted]


def test_a_summary_of_the_old_text_never_lands_on_the_new(no_embedder, serve, connect, cleanup):
    asked, updated = threading.Event(), threading.Event()

    def slow_at_first(request):
        if "Almanac" in request.prompt:
            asked.set()
            updated.wait(100)
        return sensible(request) | {"summary": "Named Almanac" if "Almanac" in request.prompt else "Named Codex"}

    provider = cleanup.enter_context(ScriptedProvider(slow_at_first))
    client = connect(serve(**provider.environ()).url)
    saved = client.save("The wiki is named Almanac.")
    assert asked.wait(150)
    client.call("update_memory", id=saved, text="The wiki is named Codex.")
    updated.set()
    assert eventually(lambda: client.memory(saved).get("summary")) == "Named Codex"
    assert client.ids("almanac") == []


@pytest.mark.both_backends
def test_cues_and_files_are_redacted_versioned_and_follow_the_text(api):
    key = "AKIA" + "IOSFODNN7REALKEY"
    note = api.save("Rates are in billing/rates.csv.", files=["billing\\tax.py"], recall_when=[f"login with {key}"])
    first = api.get(note)
    assert first.files == ("billing/tax.py", "billing/rates.csv") and key not in first.recall_when[0]
    api.update_memory(id=note, text="Rates are in billing/rates.toml.")
    assert (api.get(note).files, api.get(note).recall_when) == (
        ("billing/tax.py", "billing/rates.toml"),
        first.recall_when,
    )
    api.update_memory(id=note, recall_when=[])
    [memory] = api.get_memories([note], history=True).memories
    assert memory.recall_when is None and memory.versions[0].recall_when == first.recall_when
    assert api.ids("login", mode="keyword") == []


def test_a_repeat_adds_its_cues_and_files(api):
    note = api.save("Amounts are rounded per line.", recall_when=["totals are off"])
    assert api.save("Amounts are rounded per line.", recall_when=["add a discount"], files=["tax.py"]) == note
    assert (api.get(note).recall_when, api.get(note).files) == (("totals are off", "add a discount"), ("tax.py",))
    assert api.ids("discount", mode="keyword") == [note]


@pytest.mark.parametrize(
    ("text", "old", "new", "result"),
    [
        ("Port 80. Use TLS.", "80", "443", "Port 443. Use TLS."),
        ("One. Two. Three.", "Two.", "", "One. Three."),
        ("One holds; two holds.", "One holds", "", "two holds."),
        ("- one\n- two\n- three", "- two", "", "- one\n- three"),
        ("Use it daily.", "daily", "", "Use it."),
        ("a.*b or c", ".*", "\\1", "a\\1b or c"),
    ],
)
def test_one_piece_is_replaced_or_cut_with_history(agent, text, old, new, result):
    note = agent.save(text)
    agent.call("update_memory", id=note, old=old, new=new)
    assert [version["text"] for version in agent.memory(note, history=True)["versions"]] == [text, result]


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ({"old": "absent", "new": "x"}, "nowhere"),
        ({"old": "aa", "new": "x"}, "more than once"),
        ({"old": "aaa holds", "new": ""}, "forget_memory"),
        ({"old": "holds"}, "both"),
        ({"old": "holds", "new": "x", "text": "y"}, "either"),
    ],
)
def test_a_piece_that_is_not_clear_is_refused(agent, arguments, said):
    note = agent.save("aaa holds.")
    assert said in agent.error("update_memory", id=note, **arguments) and agent.memory(note)["version"] == 1
