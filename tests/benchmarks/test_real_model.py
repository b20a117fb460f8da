import pytest

from benchmarks import real_model

pytestmark = pytest.mark.usefixtures("provider")


def test_the_real_model_script_counts_what_the_provider_saw(exported, provider, capsys):
    provider.queue = ["No.", 500]
    assert real_model.main(["--notes", "4", "--questions", "2", "--batches", "1"]) == 0
    report = capsys.readouterr().out
    assert "4 of 4 notes kept" in report and "| ingest_memory | 4 | 3 | 1.25 |" in report
