"""Which pairs a review lists, and what its commands do."""

import shlex
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent_memory import AgentMemoryError
from agent_memory.memory.curate.review import command_line

FACT = "The pdf worker runs with --concurrency=2 in production."
REST = "Celery's broker is Redis db 1."
CHANGE = "The month-end backlog took hours. Raised the production pdf worker to --concurrency=6."


def listed(api):
    return [(one.id, one.newer) for one in api.maintain_memory("review").changes]


def run(cli, command):
    return cli(*shlex.split(command.line)[1:])


@pytest.mark.both_backends
def test_the_first_command_supersedes_a_changed_fact_as_of_the_change(api, cli):
    old = api.save("Staging listens on port 5433.", project="bo's shop", occurred_at="2026-01-05")
    new = api.save("Staging listens on port 6543.", project="bo's shop", occurred_at="2026-03-05")
    [found] = api.maintain_memory("review").changes
    assert found.command == found.commands[0].line and found.command in cli("review").out
    run(cli, found.commands[0])
    assert api.ids("staging port") == [new] and api.get(old).replaced_by == new and not listed(api)
    assert api.ids("staging port", as_of="2026-02-01") == [old] and api.ids("staging port", as_of="2026-04-01") == [new]


@pytest.mark.both_backends
def test_a_note_with_other_facts_loses_only_the_outdated_sentence(api, cli):
    old = api.save(f"{REST} {FACT}", occurred_at="2026-01-05")
    new = api.save(CHANGE, occurred_at="2026-03-05")
    [found] = api.maintain_memory("review").changes
    assert (found.id, found.change, found.text, found.newer) == (old, "rival", FACT, new)
    assert api.maintain_memory("supersede", ids=[old]).count == 1 and FACT in api.get(old).text
    run(cli, found.commands[0])
    assert api.get(old).text == REST and not listed(api)
    assert FACT in api.hits("pdf worker", as_of="2026-02-01")[0].text
    assert all(FACT not in hit.text for hit in api.hits("pdf worker", as_of="2026-04-01"))


def test_the_last_command_keeps_both_notes(agent, api, cli):
    old, new = (agent.save(f"The archive volume has {size} GB of space.") for size in (10, 20))
    run(cli, api.maintain_memory("review").changes[0].commands[-1])
    assert sorted(agent.ids()) == [old, new] and not agent.marks() and not listed(api) and not api.get(old).newer


def test_each_outdated_note_is_listed_once_with_the_latest_correction(agent, api):
    first, second, third = (agent.save(f"The archive volume has {size} GB of space.") for size in (10, 20, 30))
    assert sorted(listed(api)) == [(first, third), (second, third)]
    agent.save("The archive volume has 10GB of space again")
    assert first not in dict(listed(api))


@pytest.mark.parametrize(
    "notes",
    [
        ("Never add docstrings to tests.", "Run tests with `uv run pytest`, never with the system's Python."),
        (FACT, "The mail worker runs with --concurrency=8 in production."),
        (FACT, "Raised the staging mail quota to 6 GB, as the pdf worker needs it in production."),
        # It may change either of them.
        (FACT, "The production pdf worker is started with --concurrency=2 by Helm.", CHANGE),
    ],
)
def test_notes_that_are_only_alike_are_not_listed(api, notes):
    for text in notes:
        api.save(text)
    assert not listed(api)


def test_an_edited_copy_is_listed_with_the_version_before_it_and_supersedes_it_whole(agent, api, cli):
    copy = "Release notes live under `{}` and are published by a nightly job. " + REST
    folders = {"2026-01-05": "news", "2026-02-05": "history", "2026-03-05": "docs/log"}
    first, second, third = (agent.save(copy.format(folder), occurred_at=day) for day, folder in folders.items())
    assert sorted(listed(api)) == [(first, second), (second, third)]
    cli("review", "--supersede", second)
    assert api.get(second).replaced_by == third


@pytest.mark.parametrize(("later", "is_listed"), [("2026-01-05T09:01", False), ("2026-02-05T09:00", True)])
def test_commands_that_are_saved_in_one_sitting_are_a_list_and_not_a_change(agent, api, later, is_listed):
    old = agent.save("Run the tests with `npm test -w packages/core`", occurred_at="2026-01-05T09:00")
    new = agent.save("Run the tests with `npm test -w packages/sdk`", occurred_at=later)
    assert listed(api) == [(old, new)] * is_listed and bool(agent.marks()) == is_listed


def test_the_fix_shows_the_whole_sentence_that_it_cuts(agent, cli):
    sentence = f"{FACT[:-1]}, {'and it reads each job from a queue of its own, ' * 6}and it mails the owner."
    agent.save(f"{sentence} {REST}")
    agent.save(sentence.replace("=2", "=6"))
    assert f'Cut all of "{sentence}", and keep the rest' in cli("review").out


def test_only_what_the_review_lists_can_be_settled(agent, api, cli):
    old, new = (agent.save(f"The archive volume has {size} GB of space.") for size in (10, 20))
    for action, ids in (("supersede", [old, new]), ("fix", [old])):
        with pytest.raises(AgentMemoryError, match="Nothing was changed"):
            api.maintain_memory(action, ids=ids, apply=True)
    assert "only one of" in cli("review", "--supersede", old, "--keep", old, check=False).err
    assert listed(api) == [(old, new)]


@given(st.text(" '\"‘’$`\\;&|#*~!aé日", max_size=8))
def test_a_command_passes_any_name_through_the_shell(name):
    line = command_line(f"--project={name}").replace("agent-memory", "printf %s", 1)
    assert subprocess.check_output(["sh", "-c", line], encoding="utf-8") == f"--project={name}"
