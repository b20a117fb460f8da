from hypothesis import strategies as st

PIECES = ["get", "User", "_", "-", "--", ".", "/", "::", "++", "#", " ", "\n", "'s", "12", "É", "缓存", "🙂", '"', ". "]
CODE_LIKE = st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=30).map("".join)
