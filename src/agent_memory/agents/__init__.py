"""The three ADK agents behind a synchronous interface. Importing this loads neither ADK nor LiteLLM."""

from agent_memory.agents.consolidate import Connection, Insight
from agent_memory.agents.evidence import Evidence
from agent_memory.agents.gateway import ModelGateway
from agent_memory.agents.ingest import Extraction
from agent_memory.agents.llm.errors import Cause, ModelError
from agent_memory.agents.query import Answer

__all__ = ["Answer", "Cause", "Connection", "Evidence", "Extraction", "Insight", "ModelError", "ModelGateway"]
