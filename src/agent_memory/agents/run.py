"""The server's side of one agent's run: its prompt, its lookups, the way to the provider and the checked result.

ADK reaches all of these through the async methods, whose arguments and results can be pickled. So it can run in
another process, which keeps nothing from one run to the next.
"""

import asyncio
from dataclasses import dataclass, field
from typing import Any

import httpx

from agent_memory.agents.llm import errors
from agent_memory.agents.llm.headless import CLIS
from agent_memory.agents.llm.http import ProviderClient
from agent_memory.agents.llm.profile import ModelProfile
from agent_memory.agents.lookups import LookupResult, Lookups
from agent_memory.agents.output import Output
from agent_memory.agents.prompt import Agent, AgentPrompt, PromptBuilder
from agent_memory.config import Settings
from agent_memory.records import ModelChoice


@dataclass(frozen=True, slots=True)
class Target:
    """The model that a run asks."""

    settings: Settings
    choice: ModelChoice
    profile: ModelProfile


@dataclass(frozen=True, slots=True)
class Request:
    """What the model is sent next."""

    agent: Agent
    instruction: str
    message: str
    media: tuple[bytes, str] | None
    schema: dict[str, Any] | None
    offers_tools: bool
    max_tokens: int
    temperature: float


@dataclass(slots=True)
class AgentRun:
    """One agent's work on one message: a single request, or with tools up to four."""

    target: Target
    build: PromptBuilder
    prompt: AgentPrompt[Any] = field(init=False)
    result: Any = None
    refused_tools: bool = False

    def __post_init__(self) -> None:
        self.prompt = self.build(self.target.profile)

    async def next_request(self) -> Request:
        """It has either tools or a schema: under a schema's grammar, a local model cannot call a tool."""
        if self.prompt.lookups and not self.prompt.lookups.is_open:
            # All that was found goes into one message, as not every server takes tool results without tools.
            self.prompt = self.build(self.target.profile)
        prompt = self.prompt
        return Request(
            agent=prompt.agent,
            instruction=f"You are the {prompt.agent.name}. {prompt.instruction or prompt.agent.instruction}",
            message=prompt.message,
            media=prompt.media,
            schema=prompt.schema if self.target.profile.takes_schema and not prompt.lookups else None,
            offers_tools=prompt.lookups is not None,
            max_tokens=prompt.max_tokens,
            temperature=prompt.temperature,
        )

    async def post(self, url: str, headers: list[tuple[bytes, bytes]], body: bytes) -> bytes:
        """The provider's JSON."""
        async with ProviderClient(self.target.settings, self.target.choice) as client:
            return (await client.send(httpx.Request("POST", url, headers=headers, content=body))).content

    async def ask_client(self, instruction: str, message: str) -> str:
        return await CLIS[self.target.choice.provider].complete(self.target.choice, instruction, message)

    async def admit_lookup(self, tool: str, arguments: dict[str, Any]) -> bool:
        return self._lookups.admit(tool, arguments)

    async def look_up(self, method: str, *arguments: Any) -> LookupResult:
        return await self._lookups.run(method, *arguments)

    async def withdraw_tools(self, were_refused: bool) -> None:
        self.refused_tools = were_refused
        self._lookups.close()

    async def check(self, output: Output) -> None:
        # A long reply takes long to check, and other calls share the event loop.
        self.result = await asyncio.to_thread(self.prompt.check, output)

    @property
    def _lookups(self) -> Lookups:
        if self.prompt.lookups is None:
            raise errors.invalid_reply("it called a tool that it was not given")
        return self.prompt.lookups
