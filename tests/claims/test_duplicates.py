import pytest

from agent_memory.claims.duplicates import covers


@pytest.mark.parametrize(
    ("fuller", "other"),
    [
        ("Pull requests require 2 approvals.", "Pull requests need two approvals."),
        ("The API uses JWT tokens for authentication.", "The API uses JWT tokens for auth"),
        ("Always sign release tags with the shared cosign key.", "Sign release tags with the cosign key."),
        ("The cache TTL is 1 minute.", "The cache TTL is 60 seconds."),
    ],
)
def test_a_rewording_is_a_duplicate(fuller, other):
    assert covers(fuller, other)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("The VM has 62Gi of memory.", "The VM has 125Gi of memory."),
        ("Squash merges are allowed.", "Squash merges are required."),
        ("Squash merges are allowed.", "Squash merges are not allowed."),
        ("Lint before the tests.", "Lint after the tests."),
        ("The gateway calls the ledger.", "The ledger calls the gateway."),
        ("Copy the data from staging to production.", "Copy the data from production to staging."),
        ("Alert when lag > 5.", "Alert when lag < 5."),
        ("We chose Postgres because it is cheap.", "We chose Postgres because it is fast."),
        ("The request cache is shared by all workers.", "The request cache is shared by all workers in staging."),
        ("The flag is called dryRun.", "The flag is called dryrun."),
        ("Backups are encrypted.", "Are backups encrypted?"),
        ("The queue backlog alarm is on.", "The queue backlog alarm is off."),
        ("Interns can deploy.", "Interns must deploy."),
    ],
)
def test_notes_that_differ_in_meaning_are_never_duplicates(one, other):
    assert not covers(one, other) and not covers(other, one)
