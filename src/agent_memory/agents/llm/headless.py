"""Claude Code's or Codex's CLI as a model: one prompt, no tools, hooks, MCP servers or saved session.

The CLI signs in by itself, so we never see its credentials. tests/clients/test_as_providers.py runs the real programs.
"""

import asyncio
import json
import os
import re
import subprocess
import tempfile
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from agent_memory.agents.llm import errors
from agent_memory.agents.llm.errors import PROVIDER_NAMES, ModelError
from agent_memory.checkout.programs import find_program
from agent_memory.clients import CLIENTS
from agent_memory.records import ModelChoice, Provider

# A hook may have started this server, which then has the variables of that session.
_SESSION_VARIABLES = re.compile(r"CLAUDECODE|CLAUDE_(PROJECT_DIR|ENV_FILE|CODE_(ENTRYPOINT|SESSION_ID|SSE_PORT))")
# In a command's words, the folder that it runs in.
_FOLDER = "<folder>"
_KILL_SECONDS = 5
_STATUS = re.compile(r"\bstatus:? (\d{3})\b")
_SIGNED_OUT = re.compile(r"not logged in|(log|sign) ?in again|run /login|missing environment variable", re.I)
_USED_UP = re.compile(r"usage limit|quota exceeded|credit balance|out of credits", re.I)
_OFFLINE = re.compile(r"connect|error sending request", re.I)


class _Output(NamedTuple):
    code: int
    text: str

    def objects(self) -> Iterator[dict[str, Any]]:
        for line in self.text.split("\n"):
            with suppress(ValueError, RecursionError):
                if isinstance(found := json.loads(line), dict):
                    yield found


class Cli:
    provider: Provider
    variables: Mapping[str, str] = {}

    def program(self) -> str | None:
        """On Windows, npm installs a .cmd file."""
        return find_program(self.provider, suffixes=(".exe", ".cmd"))

    async def models(self) -> list[str]:
        """The usual ones. The CLI takes other names too."""
        raise NotImplementedError

    async def is_signed_in(self) -> bool:
        raise NotImplementedError

    async def complete(self, choice: ModelChoice, instruction: str, message: str) -> str:
        """The model's reply. Only `message` may hold stored text, which goes over standard input."""
        raise NotImplementedError

    async def _run(self, words: Sequence[str], message: str = "", files: Mapping[str, str] | None = None) -> _Output:
        """In a new folder, outside any repository, that holds only `files`."""
        if not (program := self.program()):
            raise errors.not_installed(self.provider)
        environ = {name: value for name, value in os.environ.items() if not _SESSION_VARIABLES.fullmatch(name)}
        with tempfile.TemporaryDirectory(prefix="agent-memory-", ignore_cleanup_errors=True) as folder:
            for name, text in (files or {}).items():
                Path(folder, name).write_text(text, "utf-8")
            try:
                process = await asyncio.create_subprocess_exec(
                    program,
                    *(word.replace(_FOLDER, folder) for word in words),
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.DEVNULL,
                    cwd=folder,
                    # An administrator's hooks cannot be switched off, and ours may be among them.
                    env={**environ, **self.variables, "MEMORY_CAPTURE": "off"},
                    creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
                )
            except OSError:
                raise errors.not_installed(self.provider) from None
            try:
                printed, _ = await process.communicate(message.encode(errors="replace"))
            finally:
                if process.returncode is None:
                    _kill(process.pid)
                    # A program that has left its parent could keep the pipes open.
                    with suppress(TimeoutError):
                        await asyncio.wait_for(process.wait(), _KILL_SECONDS)
        return _Output(process.returncode or 0, printed.decode(errors="replace"))


class _Claude(Cli):
    provider = "claude"
    variables: Mapping[str, str] = {
        # Otherwise `@path` in a note sends that file along, even with no tools.
        "CLAUDE_CODE_DISABLE_ATTACHMENTS": "1",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "CLAUDE_CODE_MAX_RETRIES": "1",
    }

    async def models(self) -> list[str]:
        return ["haiku", "sonnet", "opus"]

    async def is_signed_in(self) -> bool:
        return (await self._run(["auth", "status"])).code == 0

    async def complete(self, choice: ModelChoice, instruction: str, message: str) -> str:
        words = [
            *("--print", "--output-format=json", f"--model={choice.model}", "--system-prompt-file=instruction"),
            # Not --bare, which would also switch off the plan's sign-in.
            *("--safe-mode", "--tools=", "--strict-mcp-config", "--disable-slash-commands", "--no-session-persistence"),
        ]
        output = await self._run(words, message, {"instruction": instruction})
        result = next((one for one in output.objects() if one.get("type") == "result"), None)
        if result is None:
            raise _failure(choice, output.code)
        if result.get("is_error"):
            raise _failure(choice, output.code, str(result.get("result")), result.get("api_error_status"))
        return str(result.get("result") or "")


class _Codex(Cli):
    provider = "codex"
    # Codex refuses a name that it does not know, so a release that renames one fails, and does not run with it on.
    _FEATURES_OFF = (
        *("apps", "goals", "hooks", "image_generation", "memories", "multi_agent_v2", "plugins", "shell_tool"),
        *("shell_snapshot", "view_image", "code_mode", "code_mode_only", "fast_mode", "unbounded_connection_retries"),
    )
    _SETTINGS = (
        *("web_search=disabled", "agents.enabled=false", "notify=[]", "approval_policy=never"),
        *("tools.experimental_request_user_input.enabled=false", "tools.update_plan.enabled=false"),
        *("skills.include_instructions=false", "project_doc_max_bytes=0", "include_environment_context=false"),
        *("include_permissions_instructions=false", "model_reasoning_effort=low"),
        *(f"model_instructions_file={_FOLDER}/instruction", f"model_catalog_json={_FOLDER}/models"),
    )
    # Some tools follow only from the model's entry in the catalog, so Codex is given one without them.
    _WITHOUT_TOOLS: Mapping[str, Any] = {
        **dict.fromkeys(("tool_mode", "apply_patch_tool_type", "multi_agent_version", "default_service_tier")),
        "shell_type": "disabled",
        "experimental_supported_tools": [],
        "supports_search_tool": False,
    }
    _UNLISTED_MODEL: Mapping[str, Any] = {
        "display_name": "",
        "base_instructions": "",
        "visibility": "hide",
        "priority": 0,
        "supported_in_api": True,
        "supported_reasoning_levels": [],
        "support_verbosity": False,
        "truncation_policy": {"mode": "tokens", "limit": 10_000},
    }
    # Codex reads `$name` as a request for the skill of that name, and sends its file along.
    _DOLLAR, _WIDE_DOLLAR = "$", "\uff04"

    async def models(self) -> list[str]:
        return [name for name, entry in (await self._catalog()).items() if entry.get("visibility") == "list"]

    async def is_signed_in(self) -> bool:
        needs_no_sign_in = self._config().get("model_provider", "openai") != "openai" or "CODEX_API_KEY" in os.environ
        return needs_no_sign_in or (await self._run(["login", "status"])).code == 0

    async def complete(self, choice: ModelChoice, instruction: str, message: str) -> str:
        entry = {**(await self._catalog()).get(choice.model, self._UNLISTED_MODEL), **self._WITHOUT_TOOLS}
        # --ignore-user-config would also drop the user's own endpoint, and so send the prompt somewhere else.
        servers = ",".join(f"'{name}'={{enabled=false}}" for name in self._config().get("mcp_servers", ()))
        words = [
            *("exec", "--json", "--ephemeral", "--skip-git-repo-check", "--sandbox=read-only"),
            *(f"--disable={name}" for name in self._FEATURES_OFF),
            *(f"--config={setting}" for setting in (*self._SETTINGS, f"mcp_servers={{{servers}}}")),
            *(f"--model={choice.model}", "-"),
        ]
        files = {"instruction": instruction, "models": json.dumps({"models": [entry | {"slug": choice.model}]})}
        output = await self._run(words, message.replace(self._DOLLAR, self._WIDE_DOLLAR), files)
        reply = ""
        for event in output.objects():
            match event:
                case {"type": "item.completed", "item": {"type": "agent_message", "text": str(text)}}:
                    reply = text
                case {"type": "turn.completed"}:
                    return reply.replace(self._WIDE_DOLLAR, self._DOLLAR)
                case {"type": "turn.failed", "error": {"message": str(text)}}:
                    status = _STATUS.search(text)
                    raise _failure(choice, output.code, text, status and int(status[1]))
        raise _failure(choice, output.code)

    async def _catalog(self) -> dict[str, dict[str, Any]]:
        output = await self._run(["debug", "models", "--bundled"])
        return {entry["slug"]: entry for found in output.objects() for entry in found.get("models", ())}

    def _config(self) -> dict[str, Any]:
        """Its sign-in is not in this file."""
        file = Path(CLIENTS["codex"].home(), "config.toml")
        try:
            return tomllib.loads(file.read_text("utf-8-sig"))
        except FileNotFoundError:
            return {}
        except (OSError, ValueError):
            raise ModelError(
                "unavailable", f"{file} cannot be read as TOML, so Codex is not run. Correct it."
            ) from None


CLIS: Mapping[Provider, Cli] = {cli.provider: cli for cli in (_Claude(), _Codex())}


def _failure(choice: ModelChoice, code: int, said: str = "", status: object = None) -> ModelError:
    name = PROVIDER_NAMES[choice.provider]
    if status in (401, 403) or _SIGNED_OUT.search(said):
        return errors.signed_out(choice.provider)
    if status in (402, 429) or _USED_UP.search(said):
        return ModelError("rate_limited", f"{name} has reached a usage limit.")
    if isinstance(status, int):
        return errors.from_status(choice, status, said)
    if _OFFLINE.search(said):
        return ModelError("unavailable", f"{name} cannot reach its model. Check the network and any proxy.")
    if said:
        return ModelError("server_error", f"{name} could not finish the call. Check that it works with this model.")
    return ModelError("unavailable", f"`{choice.provider}` ended with status {code}, and no reply. Update it.")


def _kill(pid: int) -> None:
    """With its children, since npm's command only starts the real program."""
    with suppress(psutil.Error):
        parent = psutil.Process(pid)
        # So that it starts no more of them.
        parent.suspend()
        for process in (*parent.children(recursive=True), parent):
            with suppress(psutil.Error):
                process.kill()
