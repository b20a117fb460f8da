import pytest

NOTES = [
    "The retry queue drops jobs when Redis restarts.",
    "Deploys go out on Tuesdays, after the queue has drained.",
    "Invoices are rounded half up.",
]


def scores(api):
    found = api.hits("why does the retry queue lose jobs?", explain=True)
    return {hit.id: hit.score for hit in found if hit.kind == "general"}


@pytest.mark.both_backends
def test_activity_does_not_change_how_notes_are_ranked(api, cli):
    for text in NOTES:
        api.save(text)
    before = scores(api)
    commits = [api.save(f"Retry the jobs of worker {number}", kind="commit") for number in range(30)]
    assert before and scores(api) == pytest.approx(before, abs=0.011)

    api.update_memory(id=commits[0], kind="fact")
    api.update_memory(id=commits[1], text="Retry nothing")
    api.update_memory(id=1, kind="episode")
    cli("forget", commits[1], "--purge", "--yes")
    cli("verify")


def test_a_pinned_episode_is_in_the_brief(api, session):
    api.save("Moved the sessions to the new cluster.", kind="commit", project="shop", pinned=True)
    assert "new cluster" in session.start()
