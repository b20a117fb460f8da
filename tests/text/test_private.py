from hypothesis import given
from hypothesis import strategies as st

from agent_memory.text.private import PrivateWords

NAMES = st.text("bcdfgklmnpqvxzäéжщ", min_size=5, max_size=12)
FORMS = ("{}", "{}s", "{}_export.csv", "get{}Total", "data/{}-2026", "mail@{}.example", "old{}")


@given(NAMES, st.sampled_from(FORMS), st.sampled_from([str.lower, str.upper, str.title]))
def test_a_private_name_is_found_in_any_case_and_inside_other_names(name, form, case):
    (words := PrivateWords()).add(f"Write to <private>{name} and sons</private> about it.")
    cleaned = words.removed_from(f"I wrote to {form.format(case(name))} about it and left.")
    assert name not in cleaned.lower() and cleaned.startswith("I wrote to ") and cleaned.endswith(" about it and left.")
