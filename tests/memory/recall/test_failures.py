import json

import pytest

MODULE = (
    'Traceback (most recent call last):\n  File "/home/a/app.py", line {}\nModuleNotFoundError: No module named {!r}'
)
REFUSED = "2026-03-0{0} 10:0{0}:11 INFO starting\nerror: connect to /tmp/run{0}/db.sock failed after {0}2ms: refused"


@pytest.mark.both_backends
def test_an_error_that_was_met_before_brings_what_worked_and_no_other_does(session, new_session):
    session.prompt("Start the worker.")
    session.run("python app.py", MODULE.format(3, "redis"))
    session.run("cat requirements.txt")
    session.run("pip install redis")
    session.run("python app.py")
    session.run("npm run migrate", REFUSED.format(1))
    session.run("docker compose up -d db && npm run migrate")
    session.run("make docs", "make: *** [docs] Error 2")
    session.edit("Makefile")
    session.run("make lint")
    for command, error in (("cargo build", "error[E0308]: mismatched types"), ("tox", "E   KeyError: 'vat_rate'")):
        session.run(command, error)
        session.edit("tax.py")
        session.run(command)
    session.finish("It runs.")
    later = new_session()
    later.start()
    assert "Worked: pip install redis\n  Worked: python app.py" in later.fail(
        "python -m app", MODULE.format(90, "redis")
    )
    assert later.fail("python -m app", MODULE.format(90, "redis")) == ""
    assert "docker compose up" in later.fail("cd api && npm run migrate", REFUSED.format(7))
    assert "Passed after changes to: tax.py\n" in later.fail("tox", "E   KeyError: 'vat_rate'")
    for command, error in [
        ("cargo build", "error[E0308]: mismatched types"),
        ("python app.py", MODULE.format(3, "yaml")),
        ("python app.py", "SyntaxError: unmatched ')'"),
        ("make docs", "make: *** [docs] Error 2"),
        ("python app.py", ""),
    ]:
        assert later.fail(command, error) == ""


def test_a_note_that_explains_an_error_is_shown_and_one_that_only_shares_a_word_is_not(session, api):
    api.save("Tests fail with 'too many open files' on macOS. Run ulimit -n 4096 first.", project="shop")
    api.save("A RuntimeError in a worker is retried twice.", project="shop")
    api.save("src/cart.py holds the totals.", project="shop")
    assert "ulimit" in session.fail("pytest", "OSError: [Errno 24] Too many open files: '/tmp/x/y.db'")
    assert session.fail("pytest", "RuntimeError: the event loop is closed") == ""
    assert session.fail("ruff check", "src/cart.py:3:1: error: unused import os") == ""


def test_a_fix_is_recalled_for_the_same_cause_under_another_name_unless_it_was_about_that_name(session, new_session):
    stale, unset = (
        "SyntaxError: Export named '{}' not found in module '/srv/{}/dist/index.js'",
        "error: variable '{}' is not set",
    )
    session.prompt("Try the new command.")
    session.run("bun cli.ts rates", stale.format("loadRates", "a"))
    session.run("bun run build")
    session.run("bun cli.ts rates")
    session.run("./deploy.sh", unset.format("REGION"))
    session.run("REGION=eu ./deploy.sh")
    session.finish("It works.")
    shown = new_session().fail("bun cli.ts zones", stale.format("listZones", "b"))
    assert "Worked: bun run build" in shown and "With a similar error" in shown
    assert new_session().fail("./deploy.sh", unset.format("BUCKET")) == ""
    assert new_session().fail("deno run x.ts", stale.format("listZones", "b")) == ""


def test_edits_are_recalled_only_for_the_very_same_fault(session, new_session):
    failed = "--- FAIL: TestNetPrice ({}s)\n    price_test.go:{}: got {}, want 12\nFAIL\nFAIL\tshop/price\t0.2s"
    session.prompt("Get the tests to pass.")
    session.run("go test ./...", failed.format(0.01, 30, 11))
    session.edit("price.go")
    session.run("go test ./...")
    session.finish("It rounded down.")
    assert "price.go\n  Answer: It rounded down." in new_session().fail("go test ./...", failed.format(0.35, 44, 11))
    assert new_session().fail("go test ./...", failed.format(0.01, 30, 0)) == ""
    assert new_session().fail("go test ./...", failed.replace("Net", "Gross").format(0.01, 30, 11)) == ""


def test_a_fix_in_the_next_turn_counts_however_often_the_transcript_is_read(session, new_session):
    error = "error: no configuration file provided: not found"
    session.prompt("Bring the services up.")
    session.run("docker compose up -d", error)
    session.finish("There is no compose file.")
    session.prompt("We keep ours in the ops folder.")
    session.fire("PreCompact")
    session.run("docker compose -f ops/dev.yml up -d")
    session.finish("They are up.")
    assert "Worked: docker compose -f ops/dev.yml up -d" in new_session().fail("docker compose up -d", error)


def test_a_private_turns_failure_is_not_carried_into_the_next(session, episodes):
    session.prompt("<private>Export the walrus account.</private>")
    session.run("./export walrus", "error: TOKEN is not set")
    session.finish("It needs a token.")
    session.prompt("Take the token from my shell profile.")
    session.run("TOKEN=$T ./export walrus")
    session.finish("Exported.")
    assert "walrus" not in episodes()[0].text


@pytest.mark.parametrize(
    ("worked", "is_shown"), [("git stash", True), ("git checkout -- .", False), ("git status", False)]
)
def test_an_imported_fix_that_discards_work_or_only_looks_is_not_offered(session, cli, tmp_path, worked, is_shown):
    error = "error: cannot pull with rebase: You have unstaged changes."
    episode = {"text": f"Failed: git pull\nError: {error}\nWorked: {worked}", "kind": "episode", "project": "shop"}
    (tmp_path / "old.jsonl").write_text(json.dumps(episode))
    cli("import", tmp_path / "old.jsonl")
    assert (worked in session.fail("git pull", error)) == is_shown
