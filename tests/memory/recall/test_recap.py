from datetime import UTC, datetime, timedelta

import pytest

from agent_memory.text.budget import count_tokens
from agent_memory.text.recaps import asks_for_recap


def work(session):
    session.prompt("The cart total is too low.")
    session.edit("cart.py")
    session.run("pytest", "E   KeyError: 'SHOP_ENV'")
    session.run("SHOP_ENV=test pytest")
    session.finish(f"Fixed the sum in total(). {'It had skipped a price. ' * 60}")
    session.prompt("Round the vouchers half to even.")
    session.edit("vouchers.py")
    session.finish(f"Vouchers now round half to even. {'I checked each case. ' * 60}Refunds are still open.")


@pytest.mark.both_backends
def test_a_brief_opens_with_where_the_last_session_on_this_branch_stopped(session, new_session, api, git, repo):
    git(repo, "checkout", "-b", "totals")
    api.save("Never deploy on Fridays.", project="shop", pinned=True)
    work(session)
    elsewhere = new_session()
    elsewhere.fields["gitBranch"] = "logo"
    elsewhere.turn("Make the logo teal.", "It is teal.")
    recap, _, rest = new_session().start().partition("Pinned:")
    for expected in ("cart total", "Fixed the sum", "vouchers.py, cart.py", "Refunds are still open."):
        assert expected in recap
    assert "Fridays" in rest and "teal" not in recap + rest and count_tokens(recap) < 260
    assert "Refunds" not in session.start("resume") + session.start("clear")


def test_after_a_compaction_a_session_gets_its_files_and_working_commands_back(session):
    work(session)
    session.prompt("Now the refunds.")
    session.edit("refunds.py")
    session.run("make lint")
    session.run("ls")
    brief = session.start("compact")
    assert "Files changed: refunds.py, vouchers.py, cart.py" in brief
    assert "Commands that worked: `make lint`, `SHOP_ENV=test pytest`\n" in brief


def test_where_we_left_off_and_what_we_did_yesterday_are_answered(session, new_session, api, time_zone):
    api.save("We left the old host in March.", project="shop")
    session.prompt("Make the logo teal.", timestamp=(datetime.now(UTC) - timedelta(days=1)).isoformat())
    session.finish("It is teal.")
    work(new_session())
    for ask in (new_session().ask, lambda question: api.query_memory(question, project="shop").answer):
        assert "Refunds are still open" in ask("Where did we leave off?")
        assert "teal" in ask("what did we do yesterday?").partition("vouchers")[0]


@pytest.mark.parametrize(
    ("prompt", "expected"),
    [
        ("ok, where were we?", True),
        ("Let's pick up where we left off", True),
        ("what were we working on last week", True),
        ("What did we do today?", True),
        ("What did we work on two days ago?", True),
        ("What did I do wrong?", False),
        ("The invoices print blank since the upgrade. What did we do?", False),
        ("Pick up where we left off, and add the refund tests.", False),
        ("What did we do about the flaky test?", False),
        ("Where were we storing the vouchers?", False),
    ],
)
def test_a_question_with_a_topic_is_no_request_for_a_recap(prompt, expected):
    assert asks_for_recap(prompt) == expected


def test_a_prompt_recalls_another_sessions_episode_but_not_its_own(session, new_session):
    session.turn("Why is the cart total too low?", "total() skips the first price.")
    assert session.ask("The cart total is too low again") == new_session().ask("Make the logo teal") == ""
    assert "skips the first price" in new_session().ask("The cart total is too low again")


def test_a_scripts_single_turn_does_not_replace_the_last_session_but_a_headless_conversation_does(session, new_session):
    script, front_end = new_session(), new_session()
    script.fields["entrypoint"] = front_end.fields["entrypoint"] = "sdk-cli"
    script.turn("Write a title for this pull request.", "Sum every price")
    assert "Sum every price" in new_session().start()
    work(session)
    front_end.turn("Make the logo teal.", "It is teal.")
    assert "Refunds are still open" in new_session().start()
    front_end.turn("Make the footer match the logo.", "The footer is teal too.")
    assert "The footer is teal too" in new_session().start()
