from hypothesis import given
from hypothesis import strategies as st

from agent_memory.text.lines import new_lines

NAMES = st.text("abcdefgh_", min_size=1, max_size=12).map(lambda name: f"value{name}")


@given(st.lists(NAMES, min_size=3, max_size=8), st.sampled_from(["  ", "\t"]), st.sampled_from(["\n", "\r\n"]))
def test_a_statement_is_the_same_however_a_formatter_wraps_and_quotes_it(names, indent, newline):
    joined = f"order_total = charge({', '.join(map(repr, names))}).rounded()"
    arguments = "".join(f'{indent}"{name}",{newline}' for name in names)
    wrapped = f"{indent}order_total = charge({newline}{arguments}){newline}{indent}.rounded();"
    [statement] = new_lines("", joined)
    assert statement in new_lines("", wrapped) and new_lines(wrapped, joined) == []


def test_lines_that_any_file_has_and_lines_that_stay_are_not_new():
    assert new_lines("", "if err != nil {\n\treturn nil, err\n}\n") == []
    assert (
        len(new_lines("retries = settings.MAX_RETRIES", "retries = settings.MAX_RETRIES\ndelay = settings.BASE_DELAY"))
        == 1
    )
