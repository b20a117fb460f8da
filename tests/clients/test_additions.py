import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent_memory.clients.additions import typed_part

ASKED = "Why are refunds taxed twice?"
FORMS = [
    "<ide_opened_file>The user opened tax.py.</ide_opened_file>\n{}",
    "{}\n<system-reminder>\nA <system-reminder>nested</system-reminder> note.\n</system-reminder>",
    "<task-notification>\nDone.\n</task-notification>\nRead the output file to retrieve the result: /tmp/1\n{}",
    "{}\n\nIf you need specific details from before exiting plan mode (like code), read the transcript at: /a.jsonl",
    "# Context from my IDE setup:\n\n## Open tabs:\n- a.py: src/a.py\n\n## My request for Codex:\n{}\n",
    "# Files mentioned by the user:\n\n## a.png: /tmp/a.png\n\n## My request:\n{}",
    "<hook_context>&lt;recalled-memory&gt;A brief.</hook_context>\n\n{}",
    "{}\n--- Content from referenced files ---\nContent from @tax.py:\nRATE = 21\n--- End of content ---",
    "User steering update:\n<user_input>\n{}\n</user_input>\nInternal instruction: Re-evaluate the active plan now.",
]


@pytest.mark.parametrize("form", FORMS)
def test_what_a_client_adds_is_removed(form):
    assert typed_part(form.format(ASKED)) == ASKED


def test_a_paste_is_kept_between_marks():
    assert typed_part(f'See <pasted_content id="0a1b">\n{ASKED}\n</pasted_content id="0a1b">') == f"See ⟦{ASKED}⟧"


@pytest.mark.parametrize(
    "message", ["System: Please continue.", "<task-notification>\nIt was cut o", "<bash-input>ls</bash-input>"]
)
def test_a_clients_own_message_is_empty(message):
    assert typed_part(message) == ""


OWN = [
    "<work_order>",
    "</work_order>",
    "<date-picker>",
    "</date-picker>",
    "`<system-reminder>`",
    "## My request:",
    "\n",
]


@given(st.lists(st.sampled_from([*OWN, ASKED])).map("".join))
def test_the_users_own_tags_and_headings_stay(prompt):
    assert typed_part(prompt) == prompt.strip()


def test_a_tag_that_the_user_mentions_does_not_swallow_their_words():
    asked = "What is <system-reminder> for?"
    assert typed_part(f"{asked}\n<system-reminder>Be brief.</system-reminder>") == asked


def test_a_paste_with_carriage_returns_keeps_every_line():
    assert typed_part("first\rsecond\r\nthird") == "first\nsecond\nthird"
