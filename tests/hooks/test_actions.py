"""Earlier turns, commits and failures come back by what the agent opens, edits and runs."""

import json

import pytest

from agent_memory.hooks import tasks
from agent_memory.text.budget import count_tokens
from tests.support.damage import dump

pytestmark = pytest.mark.usefixtures("server")
LINES = "key = order.reference or uuid4().hex\ngateway.charge(order.total, idempotency_key=key)\n"
WHY = "Charges were doubled on retries, because each attempt made a new key."
TOPICS = {
    "currency": "Amounts are converted to the customer's currency at the day's rate.",
    "logging": "Each declined card is logged with its decline code.",
    "refunds": "A refund goes back to the card that paid for the order.",
    "timeouts": "The call to the gateway is given up after ten seconds.",
}


def act(session, tool, **arguments):
    return session.fire("PreToolUse", tool_name=tool, tool_input=arguments)


def read(session, name):
    return act(session, "Read", file_path=str(session.folder / name))


def edit(session, name, old, new="pass"):
    return act(session, "Edit", file_path=str(session.folder / name), old_string=old, new_string=new)


@pytest.fixture
def worked(new_session):
    """worked(prompt, answer, file, new) is an earlier session of one turn."""

    def run(prompt, answer, name="pay.py", new="", old=""):
        (session := new_session()).prompt(prompt)
        session.tool("Edit", "Updated.", file_path=str(session.folder / name), old_string=old, new_string=new)
        session.finish(answer)
        return session

    return run


@pytest.fixture
def busy_file(worked):
    worked("Some customers paid twice, find out why.", WHY, new=LINES)
    for topic, answer in TOPICS.items():
        worked(f"Sort out {topic} in the payment code.", answer, new=f"configure_payment_{topic}(settings)")


@pytest.mark.both_backends
def test_opening_a_file_brings_the_turns_that_best_fit_the_task_once(busy_file, new_session):
    session = new_session()
    session.ask("Tidy the module up a little.")
    shown = session.ask("Customers abroad should see prices in euros.") + session.ask("go on")
    shown += (opened := read(session, "pay.py"))
    assert TOPICS["currency"] in shown.split("[Memory ")[1] and opened.count("[Memory ") == 2
    assert read(session, "pay.py") == read(session, "app.py") == ""


def test_the_task_is_read_from_the_transcript_after_a_restart(busy_file, new_session):
    (session := new_session()).prompt("How does a refund get back to the right card?")
    tasks._tasks.clear()
    assert TOPICS["refunds"] in read(session, "pay.py").split("[Memory ")[1]


def test_a_session_is_not_told_its_own_work(worked):
    own = worked("Some customers paid twice, find out why.", WHY, new=LINES)
    assert read(own, "pay.py") == edit(own, "pay.py", LINES) == ""


@pytest.mark.both_backends
@pytest.mark.parametrize(
    ("name", "old"),
    [
        ("pay.py", LINES),
        (
            "pay.py",
            "key = order.reference or uuid4().hex\ngateway.charge(\n    order.total,\n    idempotency_key=key,\n)",
        ),
        ("billing/charge.py", LINES),
    ],
    ids=["as written", "reformatted", "renamed"],
)
def test_an_edit_brings_the_turn_that_wrote_the_lines(busy_file, new_session, repo, git, name, old):
    (repo / "pay.py").write_text(LINES)
    git(repo, "add", "-A")
    git(repo, "commit", "-m", "Charge")
    if name != "pay.py":
        (repo / "billing").mkdir()
        git(repo, "mv", "pay.py", name)
        git(repo, "commit", "-m", "Move")
    shown = edit(new_session(), name, old)
    assert WHY in shown and "wrote the lines" in shown and shown.count("[Memory ") == 1


def test_no_line_is_stored(worked, db):
    worked("Some customers paid twice, find out why.", WHY, new=LINES)
    assert WHY in str(dump(db)) and "idempotency" not in str(dump(db))


def test_overwriting_a_file_brings_the_last_turn_that_wrote_it(worked, new_session, repo):
    worked("Charge the order.", "The order is charged through the gateway.", new=LINES)
    worked("Some customers paid twice, find out why.", WHY, new=LINES)
    (repo / "pay.py").write_text(LINES)
    shown = act(new_session(), "Write", file_path=str(repo / "pay.py"), content="pass")
    assert WHY in shown and "through the gateway" not in shown


def test_a_forgotten_turn_wrote_no_lines(worked, new_session, api, episodes):
    worked("Some customers paid twice, find out why.", WHY, new=LINES)
    api.forget_memory(episodes()[0].id)
    assert edit(new_session(), "pay.py", LINES) == ""


def test_only_a_commit_that_explains_itself_and_fits_the_task_comes_with_a_file(new_session, repo, git, cli):
    messages = ("Remove unused import", "Retry a declined card once\n\nBanks decline the first charge of a new card.")
    for message in messages:
        (repo / "pay.py").write_text(message)
        git(repo, "add", "-A")
        git(repo, "commit", "-m", message)
    cli("learn")
    assert new_session().ask("remove the unused imports") == ""
    for task, expected in (("Why do we retry when a new card is declined?", 1), ("Translate the receipt's footer.", 0)):
        session = new_session()
        session.ask("Tidy the module up.")
        assert (session.ask(task) + read(session, "pay.py")).count("Banks decline") == expected


def test_an_issue_a_url_or_a_branch_that_an_earlier_session_named_brings_that_turn(worked, new_session):
    worked("Look into #4172 and https://tracker.example/browse/PAY-88.", WHY)
    worked("Look into #41720.", TOPICS["currency"])
    (on_branch := new_session()).fields["gitBranch"] = "fix/late-refunds"
    on_branch.turn("Sort out refunds in the payment code.", TOPICS["refunds"])
    for prompt, expected in {
        "Pick up issue 4172 again.": WHY,
        "Pick up https://forge.example/shop/issues/4172 again.": WHY,
        "See https://tracker.example/browse/PAY-88 first.": WHY,
        "What is left on fix/late-refunds?": TOPICS["refunds"],
    }.items():
        (session := new_session()).ask("Tidy the module up a little.")
        shown = session.ask(prompt)
        assert expected in shown and shown.count("[Memory ") == 1, prompt


def test_earlier_turns_stop_at_a_budget_and_come_again_after_a_compaction(worked, new_session, client):
    for number in range(24):
        worked(
            f"Rework step {number} of the checkout.", f"Step {number} now {'waits for its lock, ' * 9}", f"s{number}.py"
        )
    client.save("Step 23 must stay idempotent.", project="shop", files=["s23.py"])
    session = new_session()
    shown = [read(session, f"s{number}.py") for number in range(24)]
    assert 1600 <= sum(map(count_tokens, shown)) < 2000 and shown[-2] == ""
    assert "idempotent" in shown[-1] and "waits" not in shown[-1]
    session.start("compact")
    assert "waits" in read(session, "s22.py")


def fail_and_fix(session, command="make test", worked="make test DB=sqlite"):
    session.prompt("Run the checks for the release.")
    session.run(command, "Error: could not connect to the database server on port 5432")
    session.run(worked)
    session.finish("They pass.")


def test_a_command_that_failed_for_a_lasting_reason_is_named_before_it_is_run_again(new_session):
    fail_and_fix(new_session())
    session = new_session()
    for other in ("make test DB=sqlite", "make lint", "git status", "grep -r 'make test' ."):
        assert act(session, "Bash", command=other) == "", other
    assert "Worked: `make test DB=sqlite`" in act(session, "Bash", command="make test 2>&1 | tail -5")
    assert act(session, "Bash", command="make test") == ""


def test_a_failure_that_edits_fixed_is_no_reason_to_warn(new_session):
    (earlier := new_session()).prompt("Fix the total.")
    earlier.run("make test", "FAILED test_cart.py::test_total - assert 3 == 4")
    earlier.edit("cart.py")
    earlier.run("make test")
    earlier.finish("Fixed.")
    assert act(new_session(), "Bash", command="make test") == ""


def test_the_brief_names_a_failure_once_it_has_recurred(new_session):
    fail_and_fix(new_session())
    fail_and_fix(new_session())
    session = new_session()
    assert "`make test` failed (it or the like in 2 sessions): Error: could not connect" in session.start()
    assert act(session, "Bash", command="make test") == ""


def test_a_sub_agent_gets_the_pinned_notes_and_preferences_only(session, client):
    client.save("Never deploy on Fridays.", project="shop", pinned=True)
    client.save("Replies are short.", project="shop", kind="preference")
    client.save("Move search to the new cluster.", project="shop", kind="todo")
    session.start()
    for agent in ("one", "another"):
        shown = session.fire("SubagentStart", agent_id=agent)
        assert "Fridays" in shown and "Replies are short" in shown and "cluster" not in shown


@pytest.mark.parametrize("is_captured", [True, False])
def test_an_edits_text_reaches_a_teams_server_only_with_capture(
    new_session, server, relay, cli, client, monkeypatch, is_captured
):
    client.save("CREATE INDEX locks the orders table for minutes; always add CONCURRENTLY.", project="shop")
    monkeypatch.setenv("MEMORY_TOKEN", cli("token", "create", "laptop").out.strip())
    cli("install", "--url", server.url, *["--capture"] * is_captured)
    shown = edit(new_session(), "db.sql", "", "CREATE INDEX orders_by_day ON orders (day);")
    assert ("CONCURRENTLY" in shown) == is_captured


@pytest.mark.parametrize(
    ("client", "event", "tool", "arguments"),
    [
        ("codex", "PreToolUse", "Bash", {"command": "sed -n '1,80p' pay.py"}),
        (
            "codex",
            "PreToolUse",
            "apply_patch",
            {"command": f"*** Update File: pay.py\n-{LINES.replace(chr(10), chr(10) + '-')}"},
        ),
        ("gemini", "PostToolUse", "read_file", {"file_path": "pay.py"}),
        ("gemini", "PostToolUse", "replace", {"file_path": "pay.py", "old_string": LINES, "new_string": "pass"}),
    ],
)
def test_codex_and_gemini_get_the_same_at_their_own_events(worked, cli, client, event, tool, arguments):
    worked("Some customers paid twice, find out why.", WHY, new=LINES)
    payload = json.dumps({"session_id": "other", "tool_name": tool, "tool_input": arguments})
    shown = cli("hook", event, "--client", client, stdin=payload).out
    assert WHY in shown and ("wrote the lines" in shown) == (tool in ("apply_patch", "replace"))


def test_a_word_that_a_program_refused_is_warned_of_even_without_a_fix(new_session):
    (earlier := new_session()).prompt("List the open pull requests.")
    earlier.run("forge pr list --mine --limit 5", "Error: unknown flag: --mine")
    earlier.run("npm run lint", 'Error: Missing script: "lint"')
    earlier.finish("I could not list them.")
    session = new_session()
    for other in ("forge pr list --limit 5", "deploy --mine", "npm run lint"):
        assert act(session, "Bash", command=other) == "", other
    shown = act(session, "Bash", command="forge issue list --mine")
    assert "unknown flag: --mine" in shown and "Worked" not in shown


def test_a_linters_findings_are_warned_of_once_a_command_has_fixed_them_twice(new_session):
    for sessions in (1, 2):
        (earlier := new_session()).prompt("Tidy the cart module.")
        earlier.run("npm run lint", "cart.js:3:1: error: the imports are not sorted")
        earlier.run("npm run lint:fix")
        earlier.run("npm run lint")
        earlier.finish("It is tidy.")
        assert ("`npm run lint:fix`" in new_session().start().partition("failed here")[2]) == (sessions == 2)


@pytest.mark.parametrize(
    ("answer", "is_shown"),
    [("The run failed only because of leftover checkouts in scratch/mirrors.", True), ("The export is added.", False)],
)
def test_without_a_fix_a_failure_brings_what_the_answer_said_of_it(new_session, answer, is_shown):
    error = "Error: Cannot find module '{}' from 'scratch/mirrors/{}/index.js'".format
    (earlier := new_session()).prompt("Add the export.")
    earlier.run("npm test", error("left-pad", "a1"))
    earlier.finish(f"All is in place now. {answer}")
    shown = new_session().fire(
        "PostToolUseFailure", tool_name="Bash", tool_input={"command": "npm test"}, error=error("chalk", "b2")
    )
    assert (answer in shown) == is_shown == bool(shown)


def test_a_failure_behind_a_pipe_brings_what_worked(new_session):
    fail_and_fix(new_session())
    call = {"tool_name": "Bash", "tool_input": {"command": "make check 2>&1 | tail -5"}}
    error = "Error: could not connect to the database server on port 5432"
    assert new_session().fire("PostToolUse", **call, tool_response={"stdout": "12 passed", "stderr": ""}) == ""
    assert "Worked: make test DB=sqlite" in new_session().fire("PostToolUse", **call, tool_response={"stdout": error})


def test_to_drop_a_wrapper_that_refused_the_program_is_a_fix(new_session):
    (earlier := new_session()).prompt("Run the checks for the release.")
    earlier.run("shim make test", "error: unrecognized subcommand 'make'")
    earlier.run("make test")
    earlier.finish("They pass.")
    assert act(new_session(), "Bash", command="make lint") == ""
    assert "Worked: `make test`" in act(new_session(), "Bash", command="shim make lint")


def test_failures_from_a_wrong_folder_are_one_warning(new_session):
    for command, error in (("go vet ./...", "go: cannot find main module"), ("npm ci", "npm error: no package.json")):
        (earlier := new_session()).prompt("Run the checks for the release.")
        earlier.run(command, error)
        earlier.run(f"cd app && {command}")
        earlier.finish("They pass.")
    warnings = new_session().start().partition("failed here")[2]
    assert warnings.count("Worked: `cd app") == 1 and "2 sessions" in warnings
    assert act(new_session(), "Bash", command="cd /work/app && go vet ./...") == ""
    assert "cd app" in act(new_session(), "Bash", command="go vet ./...")


def test_a_finding_that_an_earlier_session_left_is_said_not_to_be_new(new_session):
    finding = "cache/map.go:{}:13: possible misuse of unsafe.Pointer".format
    (earlier := new_session()).prompt("Add the export.")
    earlier.run("go vet ./...", finding(204))
    earlier.finish("The export is added.")
    call = {"tool_name": "Bash", "tool_input": {"command": "go vet ./..."}}
    assert "It is not new" in new_session().fire("PostToolUseFailure", **call, error=finding(198))
    assert new_session().fire("PostToolUseFailure", **call, error="cache/map.go:3:1: unreachable code here") == ""
