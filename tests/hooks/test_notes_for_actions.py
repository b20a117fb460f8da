"""Which saved notes an edit, a command or an opened file brings up."""

import json
from datetime import timedelta
from pathlib import Path

import pytest

from agent_memory.embedding import Embedder
from agent_memory.records import now

pytestmark = pytest.mark.usefixtures("home", "server", "repo")
MONEY = "Prices are stored as integer cents, never as a float or a DecimalField."
MIGRATIONS = "Run migrations with make db-upgrade, never with alembic upgrade by hand."
CLOCK = "Never call datetime.utcnow(); it is naive. Use clock.now(), which tests can freeze."
COPY = "No strcpy in this code base. The bounded helpers are in strbuf.h."
OVERVIEW = (
    "Overview: the shop has its orders in shop/, its pages in web/, its jobs in workers/ and its tests in tests/."
)
TASK = "let customers add gift wrapping to an order"
PRICE = "gift_wrap_price = models.DecimalField(max_digits=8, decimal_places=2)"
FILLER = "\n".join(
    f"ribbon_{word} = pick_{word}(palette, {word}_style)" for word in ("red", "teal", "gold", "plum") * 3
)


@pytest.fixture
def save(client):
    return lambda *texts, **labels: [client.save(text, project="shop", **labels) for text in texts]


@pytest.fixture
def writes(hook, repo):
    def run(code, path="shop/gifts.py", **payload):
        return hook(
            "PreToolUse", tool_name="Write", tool_input={"file_path": str(repo / path), "content": code}, **payload
        )

    return run


@pytest.fixture
def runs(hook):
    return lambda command: hook("PreToolUse", tool_name="Bash", tool_input={"command": command})


@pytest.fixture
def opens(hook, repo):
    return lambda path: hook(
        "PreToolUse", tool_name="Read", tool_input={"file_path": str(repo / path)}, session_id=path
    )


@pytest.mark.both_backends
def test_an_edit_and_a_command_bring_the_notes_that_the_prompt_did_not_and_only_once(hook, save, writes, runs):
    save(MONEY, MIGRATIONS, CLOCK)
    assert hook("UserPromptSubmit", prompt=TASK) == ""
    edit, command = writes(PRICE), runs("alembic upgrade head")
    assert MONEY in edit and MIGRATIONS in command and (edit + command).count("[Memory ") == 2
    assert writes(PRICE, "shop/cards.py") == runs("alembic upgrade head") == ""


def test_the_task_says_what_a_plain_edit_is_about(hook, save, writes):
    note = "Raising the upload size limit also needs the proxy's setting, or it answers 413."
    save(note, MONEY)
    assert writes("LIMIT = 30") == ""
    assert hook("UserPromptSubmit", prompt="big scans will not attach") == ""
    assert note in writes("LIMIT = 30 * MB", "shop/uploads.py")


def test_unrelated_actions_and_commands_that_only_look_get_silence(hook, save, writes, runs):
    save(MONEY, MIGRATIONS, CLOCK, OVERVIEW)
    hook("UserPromptSubmit", prompt="make the logo teal and a bit larger")
    assert writes(".logo { color: teal; width: 4rem }", "web/logo.css") == runs("npx prettier --write web") == ""
    assert runs("grep -rn 'alembic upgrade' Makefile") == writes("}\n\n)", "x") == ""


@pytest.mark.parametrize(("note", "line"), [(CLOCK, "self.at = dt.datetime.utcnow()"), (COPY, "strcpy(label, text);")])
def test_a_forbidden_name_deep_in_a_long_edit_brings_its_note(hook, save, writes, note, line):
    save(note, MONEY, MIGRATIONS, "Gift wrapping is added to an order as a line of its own.")
    assert "line of its own" in hook("UserPromptSubmit", prompt=TASK)
    assert writes(FILLER) == ""
    assert note in writes(f"{FILLER}\n{line}\n{FILLER}")


def test_an_overview_comes_when_asked_for_and_not_with_every_file(hook, save, writes, opens):
    save(OVERVIEW, MONEY)
    assert opens("shop/orders.py") == opens("tests/test_orders.py") == ""
    shown = writes(f"from shop import orders, web, workers\n{PRICE}", "shop/orders.py")
    assert MONEY in shown and OVERVIEW not in shown
    assert OVERVIEW in hook("UserPromptSubmit", prompt="give me an overview of the shop: where are its jobs and pages?")


def test_a_mentioned_folder_stands_for_nearby_files_and_a_given_one_for_all(save, opens):
    save("Start the dev server from web/ with npm start.")
    save("Components never fetch data themselves.", files=["web/"])
    deep = opens("web/src/cart/list/Row.tsx")
    assert "never fetch" in deep and "dev server" not in deep and "dev server" in opens("web/package.json")


def test_a_long_task_does_not_dredge_up_ever_worse_notes_and_a_new_one_starts_afresh(hook, save, writes):
    work = json.loads((Path(__file__).parents[2] / "benchmarks/data/work/churn.json").read_bytes())
    save(*(note["text"] for note in work["notes"]))
    edits = [action for prompt in work["prompts"] for action in prompt["actions"] if "file" in action]

    def shown(session, tasks):
        text = ""
        for task, edit in zip(tasks, edits, strict=False):
            text += hook("UserPromptSubmit", prompt=task, session_id=session)
            text += writes(edit["text"], "work.txt", session_id=session)
        return text.count("[Memory ")

    task = "carry out the plan that we agreed, ticket {}"
    assert 0 < shown("one", [task.format(1)] * len(edits)) < shown("many", map(task.format, range(len(edits))))


def test_the_next_best_note_does_not_move_up_once_the_best_is_shown(hook, save, runs):
    save(MIGRATIONS, "Database backups are taken every night.", "The staging database is reset on Mondays.")
    hook("UserPromptSubmit", prompt=TASK)
    assert [runs(f"alembic upgrade +{steps}").count("[Memory ") for steps in range(1, 5)] == [1, 0, 0, 0]


def test_a_subject_with_many_notes_still_gets_some(hook, save, runs):
    save(*(f"Run the migrations of shard {number} with make db-upgrade." for number in range(14)))
    assert "[Memory " in runs("make db-upgrade migrations")
    assert "[Memory " in hook("UserPromptSubmit", prompt="How do I run the migrations?", session_id="s2")


def test_an_edit_embeds_one_short_query(hook, save, writes, monkeypatch):
    save(MONEY)
    hook("UserPromptSubmit", prompt=f"{TASK}, and then " * 40)
    queries, encode = [], Embedder.encode_query_soon
    monkeypatch.setattr(Embedder, "encode_query_soon", lambda self, text: queries.append(text) or encode(self, text))
    writes(
        "\n".join(f"{one}_{other} = load(self.{other}_{one})" for one in OVERVIEW.split() for other in CLOCK.split())
    )
    # The server may still be warming the embedder up.
    [query] = [text for text in queries if text != "warm"]
    assert len(query) < 700


def test_a_learnt_decision_comes_with_its_sources_files(open_api, provider, opens):
    api, when = open_api(), now() - timedelta(hours=2)
    answers = {
        "Uploads failed because Nginx capped the body size, so client_max_body_size is now 50m.": ["deploy/nginx.conf"],
        "We chose Valkey for the job queue because its licence allows hosting.": [f"jobs/j{n}.py" for n in range(9)],
    }
    turn = {"kind": "episode", "session": "s0", "occurred_at": when}
    ids = {text: api.save(f"Asked: what now?\nAnswer: {text}", files=files, **turn) for text, files in answers.items()}
    provider.queue = [{"notes": [{"text": text, "kind": "decision", "sources": [id_]} for text, id_ in ids.items()]}]
    about_one, about_many = api.consolidate_memories().insights
    assert f"[Memory {about_one}]" in opens("deploy/nginx.conf")
    assert f"[Memory {about_many}]" not in opens("jobs/j1.py")
    api.update_memory(about_one, files=["deploy/proxy.conf"])
    assert f"[Memory {about_one}]" in opens("deploy/proxy.conf")


def test_an_imported_note_comes_only_with_a_command_that_it_names(cli, hook, runs, repo):
    (repo / "guide.jsonl").write_text(json.dumps({"text": MIGRATIONS}))
    cli("import", str(repo / "guide.jsonl"))
    hook("UserPromptSubmit", prompt=TASK)
    assert runs("./migrations/upgrade.sh --db shop") == ""
    assert MIGRATIONS in runs("alembic upgrade head")
