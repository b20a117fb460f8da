import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent_memory.text.prompts import parse_prompt, says_little, without_filler

TRACEBACK = """\
Traceback (most recent call last):
  File "/srv/.venv/lib/python3.12/site-packages/flask/app.py", line 880, in dispatch
    return view(**arguments)
  File "/srv/shop/billing/tax.py", line 12, in rate
    return RATES[country]
KeyError: 'XK'"""
NOISE = ["2026-01-05T10:00:01Z INFO GET /health 200", "\x1b[32m10:00:02 DEBUG pool size=4\x1b[0m", "", "=" * 30]


@pytest.mark.parametrize("form", ["{0}\n{1}", "{1}\n\n{0}", "{0}\r\n```python\r\n{1}\r\n```"])
def test_a_traceback_gives_its_error_and_the_projects_own_file(form):
    prompt = parse_prompt(form.format("why does checkout break for Kosovo?", TRACEBACK))
    assert (prompt.request, prompt.output) == ("why does checkout break for Kosovo?", "KeyError: 'XK'")
    assert prompt.files == ("/srv/shop/billing/tax.py",)


@given(st.lists(st.sampled_from(NOISE), max_size=30), st.lists(st.sampled_from(NOISE), max_size=30))
def test_routine_output_around_a_request_changes_nothing(before, after):
    assert parse_prompt("\n".join((*before, "how do I rotate the keys?", *after))).text == "how do I rotate the keys?"


def test_a_list_of_steps_is_all_request():
    text = "Please do these:\n  - rotate the signing keys\n  - tell the billing team\nThen deploy it."
    assert parse_prompt(text).request == text


def test_an_error_that_repeats_counts_once():
    lines = (f"12:00:{n:02} ERROR worker {n}: connection refused" for n in range(50))
    assert parse_prompt("what is this?\n" + "\n".join(lines)).output.count("refused") == 1


def test_sentences_that_only_steer_are_left_out():
    assert without_filler("Thanks, that works. Now rotate the keys. Go ahead!") == "Now rotate the keys."


@pytest.mark.parametrize(
    "prompt",
    [
        "fortsätt tack",
        "да, давай дальше",
        "好的，请继续",
        "そのまま進めてください",
        "계속 진행해 주세요",
        "ทำต่อเลย",
        "2 and 3",
        "👍",
    ],
)
def test_a_few_words_say_little_in_any_language(prompt):
    assert says_little(prompt)


@pytest.mark.parametrize(
    "prompt",
    ["Make the logo teal.", "fix tax.py", "почини расчёт налога в корзине", "把优惠券移到单独的表", "ログインを直して"],
)
def test_a_request_with_a_subject_stands_alone(prompt):
    assert not says_little(prompt)
