"""What the fork server imports once, so that each process that is forked from it starts in a moment."""

import agent_memory.agents.llm.catalog
import agent_memory.agents.run
import agent_memory.cli.main
import agent_memory.server.http
import agent_memory.server.protocol  # noqa: F401
import benchmarks.support.site  # noqa: F401
