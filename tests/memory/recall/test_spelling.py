def test_a_correction_is_told_and_a_real_word_is_left_alone(api):
    api.save_batch(["Alerts are evaluated in Prometheus.", "We cannot parse dates in the code."])
    assert api.search_memories("promethues alerts").hint == "Read 'promethues' as 'Prometheus'."
    for query in ("annotation", "parser", "Xcode", "alters"):
        assert api.search_memories(query).hint is None, query


def test_a_typo_does_not_reveal_a_word_of_another_project(api):
    api.save("The merger is called Nightingale.", project="board")
    limited = api.limited_to("shop")
    reply = limited.search_memories("nightingael", explain=True)
    assert not reply.results
    assert "nightingale" not in str(reply.structured()).lower()
