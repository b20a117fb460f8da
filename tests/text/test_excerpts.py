from hypothesis import given
from hypothesis import strategies as st

from agent_memory.text import excerpts
from agent_memory.text.budget import count_tokens
from agent_memory.text.terms import query_terms

ANSWER = """Done. Here's a summary:

## Changes
- **Mail:** `send.py` now logs the recipient's domain with each message.
- **Cart:** `cart.py` sums in whole cents, because floats drifted on long orders.

```python
total = sum(line.cents for line in lines)  # because this is code, it is not shown
```

All 214 tests pass and the lint is clean. Shall I commit this?"""


def focus(text):
    return dict.fromkeys(query_terms(text), 1.0)


def test_a_turn_is_shown_by_its_request_and_the_sentence_that_concerns_the_task():
    episode = f"Asked: Tidy up after the audit.\nAnswer: {ANSWER}"
    shown = excerpts.of_episode(episode, focus("the cart total"))
    assert shown.startswith("Asked: Tidy up after the audit. Answer: ") and "because floats drifted" in shown
    assert not any(part in shown for part in ("summary", "tests pass", "commit", "not shown", "**"))
    assert "recipient's domain" in excerpts.of_episode(episode, focus("mail logs for each recipient domain"))


def test_a_pasted_plan_gives_its_title_and_its_reason():
    plan = "Implement the following plan:\n\n# Queue the exports\n\nExports time out because they run in the request."
    shown = excerpts.of_episode(f"Asked: {plan}\nAnswer: Done.", focus("exports"))
    assert shown == "Asked: Queue the exports. Also said: Exports time out because they run in the request."


def test_the_users_words_are_never_shown_as_the_answer():
    asked, said = "Let the import skip empty rows.", "Don't touch the changelog, I write it myself."
    answer = "Empty rows are skipped now, because the shop's export ends with one."
    shown = excerpts.of_episode(f"Asked: {asked} {said}\nAnswer: {answer}", focus("empty rows"))
    assert shown == f"Asked: {asked} Also said: {said} Answer: {answer}"


def test_a_commit_explains_itself_only_with_a_body():
    message = "Pin the parser\n\nVersion 3 drops comments, so the\nfiles lost their licence headers."
    message += "\n\nSigned-off-by: A <a@b.example>"
    assert (
        excerpts.of_commit(message, {})
        == "Pin the parser. Version 3 drops comments, so the files lost their licence headers."
    )
    assert excerpts.explains_itself(message)
    assert not excerpts.explains_itself("Remove unused import\n\nCo-authored-by: Some One Or Other <a@b.example>")


@given(st.lists(st.sampled_from([*ANSWER.splitlines(), "Asked: ", "Answer: ", "发票在夜间生成。" * 9, "x" * 900, ""])))
def test_any_turn_is_shown_in_a_few_words(lines):
    assert count_tokens(excerpts.of_episode("\n".join(lines), focus("cart"))) < 85


def test_a_lead_in_a_links_address_and_a_repeated_subject_are_left_out():
    link = "https://forge.example/shop/issues/41"
    text = (
        f"Asked: Look into {link} for me.\nAnswer: Here is what I found for it. [The cache]({link}) is never emptied."
    )
    assert excerpts.of_episode(text, {}) == "Asked: Look into #41 for me. Answer: The cache is never emptied."
    assert not excerpts.explains_itself("Add a retry to the export job (#12)\n\n* Add a retry to the export job")
