"""The ConsolidateAgent as it distils a session, for `adk web agents`."""

from agent_memory import playground

root_agent = playground.root_agent("distil")
