import pytest

from agent_memory.claims.duplicates import compatible, same_wording


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("Releases are signed with cosign.", "releases are  signed with cosign"),
        ("The build doesn’t run on forks.\nAsk first.", "Build doesn't run on the forks. Ask first"),
    ],
)
def test_the_same_words_are_a_duplicate(one, other):
    assert same_wording(one, other)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("Tests pass ✅", "Tests pass ❌"),
        ("The budget is $500.", "The budget is €500."),
        ("Run git branch -d to clean up.", "Run git branch -D to clean up."),
        ("Use ~1.2.0 for lodash.", "Use ^1.2.0 for lodash."),
        ("The disk reads 80 Mb a second.", "The disk reads 80 MB a second."),
        ("Logs go to /var/log/app.", "Logs go to var/log/app."),
        ("Write with > to the log.", "Write with >> to the log."),
        ("The service is written in C.", "The service is written in C++."),
        ("Sessions are cached in Redis.", "Sessions are cached in Memcached."),
    ],
)
def test_a_symbol_or_a_letters_case_keeps_notes_apart_even_when_they_are_named(one, other):
    assert not same_wording(one, other) and not compatible(one, other) and not compatible(other, one)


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
        ("Stage with git add .", "Stage with git add"),
        ("Keys:\n  a: 1\n  b: 2", "Keys:\n  a: 1\nb: 2"),
        ("Interns can deploy.", "Interns must deploy."),
    ],
)
def test_notes_that_differ_in_meaning_are_never_duplicates(one, other):
    assert not same_wording(one, other)
