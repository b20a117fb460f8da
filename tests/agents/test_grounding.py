"""A name, identifier or figure must come from the question or the cited text. A count or a paraphrase need not."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent_memory.agents import Evidence, ModelError
from tests.agents.replies import answer_to

QUEUE = "The job queue uses RabbitMQ, and a job is retried 5 times. Deploys go out on Tuesday through runDeploy."
STACK = "The sites are in Dublin, Osaka and Lima. Orders are kept in Postgres."


def said(claim, note, question="What should I know?"):
    return answer_to(f"{claim} [Memory 7]", question, [Evidence(7, note, "2026-03-04; derived from 2, 9")]).text


@pytest.mark.parametrize(
    ("claim", "note"),
    [
        ("The job queue uses Kafka.", QUEUE),
        ("The job queue uses kafka.", QUEUE),
        ("Kafka.", QUEUE),
        ("Kafka is the job queue.", QUEUE),
        ("Beanstalked handles the jobs.", QUEUE),
        ("It runs on SQS.", QUEUE),
        ("Deploys go out on Friday.", QUEUE),
        ("Call runRelease.", QUEUE),
        ("Run `make ship`.", QUEUE),
        ("A job is retried three times.", QUEUE),
        # The date and the label have these numbers.
        ("A job is retried 4 times.", QUEUE),
        ("A job is retried 9 times.", QUEUE),
        ("There are 4: Dublin, Osaka and Lima.", STACK),
        ("There are 3: Dublin, Osaka and Quito.", STACK),
        ("It takes 3 hours in Dublin, Osaka and Lima.", STACK),
        ("There are 3.", STACK),
    ],
)
def test_an_invented_name_or_figure_is_refused(claim, note):
    with pytest.raises(ModelError, match="that its sources do not"):
        said(claim, note)


@pytest.mark.parametrize(
    ("claim", "note", "question"),
    [
        ("There are 3: Dublin, Osaka and Lima.", STACK, "Where are the sites?"),
        ("We have 3 sites.", STACK, "How many sites have we?"),
        ("Three, namely Dublin, Osaka and Lima.", STACK, "How many sites have we?"),
        ("They live in PostgreSQL.", STACK, "Where are orders?"),
        ("No, not Kafka but RabbitMQ.", QUEUE, "Is the queue Kafka?"),
        ("Five times.", QUEUE, "How often is a job retried?"),
        ("Roughly a handful of times.", QUEUE, "How often is a job retried?"),
        ("Execute `runDeploy` on Tuesdays.", QUEUE, "How do I deploy?"),
        ("As of March 4, 2026 it is RabbitMQ.", QUEUE, "Which queue?"),
    ],
)
def test_a_count_or_a_paraphrase_is_accepted(claim, note, question):
    assert said(claim, note, question) == f"{claim} [Memory 7]"


NAMES = st.sampled_from(["Redis", "Kafka", "MySQL", "Nginx", "Memcached", "S3", "gRPC", "Zürich", "Envoy", "NATS"])


@given(st.lists(NAMES, min_size=2, max_size=6, unique=True))
def test_a_list_is_accepted_with_its_own_count_and_names_alone(names):
    stranger, *listed = [*names, "Ozone"]
    text = f"{', '.join(listed[:-1])} and {listed[-1]}"
    note = f"The hosts are {text}."
    assert said(f"There are {len(listed)}: {text}.", note)
    for claim in (f"There are {len(listed) + 1}: {text}.", note.replace(listed[0], stranger)):
        with pytest.raises(ModelError):
            said(claim, note)
