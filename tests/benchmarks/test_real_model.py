import pytest

from benchmarks import real_model
from benchmarks.__main__ import main
from benchmarks.support import datasets

pytestmark = pytest.mark.usefixtures("provider")


def test_the_benchmark_counts_what_the_provider_saw_and_resumes(no_embedder, exported, provider, capsys, tmp_path):
    provider.queue = ["No.", 500]
    data, replies = datasets.HELD_OUT / "relay.json", tmp_path / "replies.jsonl"
    arguments = ["model", str(data), "--notes", "8", "--changes", "1", "--batches", "1", "--transcript", str(replies)]
    main(arguments)
    report, asked = capsys.readouterr().out, len(provider.requests)
    assert "| Notes enriched at the first try |  | 0.90 (9 of 10) |" in report
    assert "| ingest_memory: calls, seconds | 0.00, " in report and " | 1.10, " in report
    main(arguments)
    assert len(provider.requests) == asked


def test_an_answer_holds_a_value_in_other_words_but_not_by_its_label():
    given = "how often is it polled? every 500 ms"
    assert real_model.holds("Once in 100ms, or 100 ms.", "every 100 ms", given)
    assert not real_model.holds("[Memory 100] (2026-03-01; derived from 100) Every 500 ms.", "every 100 ms", given)
