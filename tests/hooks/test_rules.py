"""Rules in a session: they open the brief, the user hears of a new one, and the agent is asked to find them."""

import pytest

from agent_memory.schemas.recall import BRIEF_TOKENS
from agent_memory.text.budget import count_tokens
from tests.support.rules import NO_DOCSTRINGS, SAID, captured, preference, teach

pytestmark = pytest.mark.usefixtures("no_embedder")


def test_a_correction_opens_the_next_session_and_the_user_is_told_once(session, new_session, api, hook, episodes):
    session.turn(SAID, "Removed the docstring.")
    [rule] = teach(api, preference(episodes()[0].id)).insights
    session.turn("Rename the voucher table to coupons.", "Renamed it.")
    assert hook.told_user == f"agent-memory learnt a rule: “{NO_DOCSTRINGS}” `agent-memory forget {rule}` drops it."
    heading, first, *_ = new_session().start().splitlines()
    assert "standing instructions" in heading and first.startswith(f"[Memory {rule}]") and NO_DOCSTRINGS in first
    assert "learnt" not in hook.told_user
    assert NO_DOCSTRINGS in session.fire("SubagentStart", agent_id="a1")


def test_the_most_confirmed_fit_whole_beside_a_todo_and_the_rest_come_with_actions(session, api):
    said = [
        f"Keep the module billing/part{n}.py free of imports from the web layer number{n} item{n}" for n in range(45)
    ]
    teach(api, *(preference(captured(api, one, session=one), f"{one}.", one) for one in said))
    teach(api, preference(captured(api, said[0], session="again"), f"{said[0]}.", said[0]))
    api.save("Move the invoices to the new bucket.", kind="todo", project="shop")
    brief = session.start()
    assert said[0] in brief.splitlines()[1] and "new bucket" in brief and "Where the last session stopped" in brief
    assert count_tokens(brief) <= BRIEF_TOKENS and "(cut;" not in brief
    listed = api.rules(project="shop").rules
    assert [rule.brief == "shown" for rule in listed] == [rule.text in brief for rule in listed]
    read = {"tool_name": "Read", "tool_input": {"file_path": str(session.folder / listed[-1].files[0])}}
    assert listed[-1].brief == "left_out" and listed[-1].text in session.fire("PreToolUse", **read)


@pytest.mark.parametrize(
    ("name", "line", "is_skipped"),
    [
        ("CLAUDE.md", "- Don't write docstrings in tests or fixtures", True),
        ("CLAUDE.md", "- Write docstrings in tests", False),
        ("GEMINI.md", "- Don't write docstrings in tests or fixtures", False),
    ],
)
def test_the_brief_skips_what_the_clients_own_instruction_file_says(session, api, name, line, is_skipped):
    teach(api, preference(captured(api, SAID)))
    (session.folder / name).write_text(f"# Style\n{line}\n")
    assert (NO_DOCSTRINGS not in session.start()) == is_skipped


def test_with_no_model_the_agent_is_asked_to_read_the_turns_once_enough_wait(session, new_session, api):
    def asked(own):
        return ["consolidate_memories" in own.turn(f"Rename table t{n} to orders{n}.", "Done.") for n in range(4)]

    for number in range(14):
        captured(api, f"Rename the table u{number} to carts{number}.")
    assert asked(session) == [False] * 4
    assert asked(new_session()) == [False, False, True, False]
    assert asked(new_session()) == [False] * 4
