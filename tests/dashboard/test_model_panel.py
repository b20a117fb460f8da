import pytest

from agent_memory.dashboard.model_panel import last_failure
from tests.support.scripted_provider import ScriptedProvider, sensible


@pytest.mark.both_backends
def test_a_model_counts_as_failing_from_a_failed_summary_until_a_later_one_succeeds(open_api):
    open_api().ingest_memory("Saved while no model was chosen.")
    with ScriptedProvider(500) as provider:
        api = open_api(**provider.environ())
        assert last_failure(api.ctx) is None
        api.ingest_memory("The cache holds 2 GB.")
        assert "HTTP 500" in last_failure(api.ctx)
        provider.reply = sensible
        assert api.ingest_memory("Prices are whole cents.").enriched
        assert last_failure(api.ctx) is None
