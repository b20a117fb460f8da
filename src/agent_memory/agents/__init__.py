"""The three ADK agents behind a synchronous face. Importing this loads neither ADK nor LiteLLM."""

from agent_memory.agents.gateway import ModelGateway
from agent_memory.agents.llm.errors import Cause, ModelError
from agent_memory.agents.proposals import Answer, Connection, Evidence, Extraction, Insight

__all__ = ["Answer", "Cause", "Connection", "Evidence", "Extraction", "Insight", "ModelError", "ModelGateway"]
