from hypothesis import given
from hypothesis import strategies as st

from agent_memory.claims.changes import compare
from agent_memory.claims.duplicates import same_wording
from agent_memory.claims.fingerprint import fingerprint

FRAGMENTS = "the not is : = 1 3.2 5s at 9am May , . ! ? from to now moved `x` for if 缓 é - # 's was by use Redis \n"


@given(*[st.lists(st.sampled_from(FRAGMENTS.split(" ")), max_size=12).map(" ".join) | st.text(max_size=40)] * 2)
def test_any_two_texts_can_be_compared_and_none_corrects_itself(one, other):
    assert compare(one, other) in (None, "changes", "restates") and compare(one, one) != "changes"
    assert same_wording(one, one) and all(0 <= key < 2**63 for key in fingerprint(one, other).keys)
