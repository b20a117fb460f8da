import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent_memory.claims.edits import find_edit
from agent_memory.claims.rivals import announces_change

TEXTS = st.lists(
    st.sampled_from(["Run", "tests", "`a`", "b2", "for", "3", "now", "instead", "of", "Moved", ",", ".", "é", "\n"])
).map(" ".join)


@given(TEXTS, TEXTS)
def test_a_note_that_repeats_all_of_another_neither_edits_it_nor_announces_a_change_by_that(one, more):
    assert find_edit(one, f"{one} {more}") is None and not announces_change(one, one)


@pytest.mark.parametrize(
    ("form", "was", "now", "edit"),
    [
        ("Run the linter with `{}` before each commit.", "flake8", "ruff", "value"),
        ("Nightly exports are written under {}, and kept a week.", "/srv/out", "/data/out", "value"),
        ("Upload requests time out after {} and are retried.", "30s", "90s", "value"),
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
        ("Uploads are no longer scanned.", True),
        ("Big files failed, so uploads now go to R2.", True),
        ("Files go to R2 instead of S3.", True),
        ("Raised the session timeout, as uploads were slow.", False),
        ("Avatar uploads now go to R2.", False),
        ("Uploads now also get a checksum.", False),
        ("Uploads can now be paused.", False),
        ("Use S3 instead of disks for uploads.", False),
    ],
)
def test_a_change_is_announced_only_for_the_thing_that_the_earlier_note_speaks_of(newer, is_announced):
    assert announces_change("Uploads go to S3, never to disk, with a limit of 10 MB.", newer) == is_announced
