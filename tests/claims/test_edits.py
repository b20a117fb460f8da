import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent_memory.claims.edits import find_edit
from agent_memory.claims.rivals import announces_change

TEXTS = st.lists(
    st.sampled_from(["Run", "tests", "`a`", "b2", "for", "3", "now", "from", "to", "Moved", ",", ".", "é", "\n"])
).map(" ".join)


@given(TEXTS, TEXTS)
def test_a_note_that_repeats_all_of_another_neither_edits_it_nor_announces_a_change_by_that(one, more):
    assert find_edit(one, f"{one} {more}") is None and not announces_change(one, one)


@pytest.mark.parametrize(
    ("form", "was", "now", "edit"),
    [
        ("Run the linter with `{}` before each commit.", "flake8", "ruff", "name"),
        ("Nightly exports are written under {}, and kept a week.", "/srv/out", "/data/out", "name"),
        ("Upload requests time out after {} and are retried.", "30s", "90s", "figure"),
        ("Upload requests {} after a minute and are retried.", "fail", "stop", "wording"),
        ("The topic {} keeps its records a whole week.", "orders.v1", "refunds.v1", "wording"),
        ("The Kafka topic {} partitions and keeps records a week.", "orders.v1 has 12", "refunds.v1 has 3", "wording"),
        ("Nightly backups for {} run at two and are encrypted.", "`billing`", "`search`", "wording"),
        ("{} runs two replicas behind the load balancer.", "Staging", "Production", None),
        ("Nightly builds {}.", "need Docker and a GPU", "are signed, and take an hour", None),
    ],
)
def test_only_another_value_of_the_same_thing_is_evidence(form, was, now, edit):
    assert find_edit(form.format(was), form.format(now)) == edit


@pytest.mark.parametrize(
    ("newer", "is_announced"),
    [
        ("Raised the upload limit to 50 MB.", True),
        ("Storage was migrated from S3 to R2.", True),
        ("The cap went from 10 MB to 50.", True),
        ("Raised the session timeout to 60, as uploads were slow.", False),
        ("Raised the upload limit to 10 MB.", False),
        ("Moved the upload code into its own module.", False),
        ("Logs were migrated from Loki to S3.", False),
        ("A nightly job copies them from S3 to Glacier.", False),
        ("Uploads no longer log their names.", False),
        ("Uploads now show a progress bar.", False),
    ],
)
def test_a_change_is_announced_only_for_the_thing_that_the_earlier_note_speaks_of(newer, is_announced):
    assert announces_change("Uploads go to S3, never to disk, with a limit of 10 MB.", newer) == is_announced
