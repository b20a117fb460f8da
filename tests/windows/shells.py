"""Running real programs, as a user or a client does on Windows."""

import json
import shutil
import subprocess
import urllib.request
from contextlib import suppress
from pathlib import Path

import psutil

from agent_memory.hooks.transport import local_url
from tests.support.pages import ROOT, blocks, commands, prompted

# A space, two kinds of apostrophe, a letter of the Western code page, and two that it lacks.
HOME_NAME = "l'équipe d’été 办公"
_HTTP = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def start(*words, **options):
    """Under Wine, PowerShell runs nothing unless it has a console, which this flag gives it."""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    program = shutil.which(words[0]) or words[0]
    return subprocess.Popen(
        [program, *map(str, words[1:])], creationflags=subprocess.CREATE_NO_WINDOW, **pipes | options
    )


def finish(process, stdin="", code=0):
    """Its output, or its errors if it is to fail. Either must be UTF-8."""
    out, err = (stream.decode().replace("\r\n", "\n") for stream in process.communicate(stdin.encode()))
    assert process.returncode == code and "This is a bug" not in err, f"{process.args}\n{out}\n{err}"
    return err if code else out


def end(process):
    """With the programs that it started."""
    with suppress(psutil.NoSuchProcess):
        for one in psutil.Process(process.pid).children(recursive=True)[::-1]:
            with suppress(psutil.NoSuchProcess):
                one.kill()
    process.communicate()


def run(*words, stdin="", code=0, **options):
    return finish(start(*words, **options), stdin, code)


def powershell_words(line):
    return ["pwsh", "-NoProfile", "-NonInteractive", "-Command", line]


def powershell(line, **options):
    return run(*powershell_words(line), **options)


def memory(*words, **options):
    return run("agent-memory", *words, **options)


def post(url, body):
    request = urllib.request.Request(url, body.encode(), dict.fromkeys(("Content-Type", "Accept"), "application/json"))
    with _HTTP.open(request) as response:
        return response.read().decode()


def _tool(name, **arguments):
    """In the current folder's project. Under Wine, this takes seconds less than a command."""
    params = {"name": name, "arguments": arguments | {"project": Path.cwd().name}}
    call = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})
    result = json.loads(post(local_url(), call))["result"]
    assert not result.get("isError"), result
    return result["structuredContent"]


def save(text, **arguments):
    return _tool("ingest_memory", text=text, **arguments)["id"]


def found(query="", **filters):
    return _tool("search_memories", query=query, **filters)["results"]


def readme_commands(start):
    """The commands of the README's first block that starts so."""
    listed = (
        prompted(text) if language == "console" else list(commands(text))
        for language, text in blocks(ROOT / "README.md", "console", "sh")
    )
    return next(block for block in listed if block[0].startswith(start))
