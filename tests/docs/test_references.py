"""What the docs name and no test can run still has to exist: commands, flags, settings, files and headings."""

import io
import json
import re
import runpy
import sys
import tomllib
from contextlib import redirect_stdout, suppress
from functools import cache
from itertools import groupby, takewhile
from unittest.mock import patch
from urllib.parse import unquote, urlsplit

import pytest
import typer

from agent_memory.cli import main
from agent_memory.config import Settings
from agent_memory.server.tools import TOOLS
from tests.support.pages import PAGES, ROOT, anchors, blocks, inline, invocation, prompted, tokens, words

COMMAND = typer.main.get_command(main.cli)
LANGUAGES = {"sh", "console", "python", "json", "jsonl", "toml", "yaml", "ini", "csv", "sql", "markdown", "text", ""}
each_page = pytest.mark.parametrize("page", [*PAGES, ROOT / "AGENTS.md"], ids=lambda page: page.name)


def flags(arguments):
    options = takewhile(lambda word: word != "--", arguments)
    return {word.partition("=")[0] for word in options if re.match(r"--?[a-z]", word) and " " not in word}


def faults_of_our_command(arguments):
    command, rest = COMMAND, list(arguments)
    while rest and hasattr(command, "commands") and not rest[0].startswith("-"):
        if rest[0] not in command.commands:
            return [] if rest[0] in ("...", "COMMAND") else [f"no command {rest[0]}"]
        command = command.commands[rest.pop(0)]
    known = {flag for option in command.params for flag in (*option.opts, *option.secondary_opts)}
    return [f"no option {flag}" for flag in flags(rest) - known - {"-h", "--help"}]


@cache
def benchmark_help(*module_and_subcommand):
    out = io.StringIO()
    with patch.object(sys, "argv", [*module_and_subcommand, "--help"]), redirect_stdout(out), suppress(SystemExit):
        runpy.run_module(module_and_subcommand[0], run_name="__main__")
    return out.getvalue()


def faults_of_a_benchmark(module, arguments):
    usage = benchmark_help(module, *arguments[:1])
    if not usage:
        return ["no such benchmark"]
    return [f"no option {flag}" for flag in flags(arguments) - set(re.findall(r"--?[a-z][\w-]*", usage))]


def faults(line):
    found = []
    for is_operator, part in groupby(words(line), lambda word: word in ("|", "&&", "||", ";", "(", ")")):
        program = [] if is_operator else invocation(part)[1]
        if "docker" in program[:1] and "agent-memory" in program and "exec" in program:
            program = program[program.index("agent-memory") :]
        if program[:1] == ["agent-memory"]:
            found += faults_of_our_command(program[1:])
        elif program[:2] == ["python", "-m"] and program[2].startswith("benchmarks") and "NAME" not in program[2:4]:
            found += faults_of_a_benchmark(program[2], program[3:])
        elif program and re.match(r"(\./)?(deploy|\.ci)/", program[0]) and not (ROOT / program[0]).exists():
            found.append(f"no file {program[0]}")
    return [f"{fault}: {line}" for fault in found]


def leaves(command, *path):
    yield path, command
    for name, child in getattr(command, "commands", {}).items():
        if not child.hidden:
            yield from leaves(child, *path, name)


def table(first_heading):
    """The cells of each row of one table in the reference."""
    text = (ROOT / "docs" / "reference.md").read_text(encoding="utf-8")
    lines = text[text.index(f"\n| {first_heading} |") :].strip().partition("\n\n")[0].splitlines()
    return [line.split("|")[1:-1] for line in lines[2:]]


@cache
def all_source():
    folders = [ROOT / name for name in ("src", "deploy", "benchmarks", "tests/support")]
    files = [path for folder in folders for path in folder.rglob("*") if path.is_file() and path.suffix != ".pyc"]
    files += [ROOT / "compose.yaml", ROOT / "Dockerfile", ROOT / ".ci" / "run"]
    return "".join(path.read_text(encoding="utf-8", errors="replace") for path in files)


@each_page
def test_commands_that_are_only_shown_exist_with_their_flags(page):
    shown = [line for _, text in blocks(page, "console") for line in prompted(text)]
    quoted = [code.content for code in inline(page, "code_inline") if re.match("agent-memory |uv run ", code.content)]
    assert [fault for line in shown + quoted for fault in faults(line)] == []


def test_a_misspelt_command_or_flag_is_found():
    assert len(faults("X=1 uv run agent-memory serv | agent-memory token list --jsno && deploy/nothing")) == 3


def test_every_command_has_help_and_examples_that_parse():
    for path, command in leaves(COMMAND):
        examples = re.findall(r"agent-memory .*", command.epilog or "")
        assert command.help and examples, f"`{' '.join(path)}` needs help and examples"
        assert [fault for line in examples for fault in faults(line)] == []


@each_page
def test_no_command_hides_in_a_block_that_is_not_run(page):
    fences = [token for token in tokens(page) if token.type == "fence"]
    assert {fence.info.strip() for fence in fences} <= LANGUAGES
    plain = [text for _, text in blocks(page, "", "text")]
    assert [text for text in plain if re.search(r"^(\$ |uv run )", text, re.MULTILINE)] == []


@each_page
def test_settings_and_data_in_blocks_parse(page):
    parsers = {"json": json.loads, "toml": tomllib.loads, "jsonl": lambda text: [*map(json.loads, text.splitlines())]}
    for language, text in blocks(page, *parsers):
        assert parsers[language](text) is not None


@each_page
def test_settings_that_are_named_exist(page):
    named = set(re.findall(r"\bMEMORY_[A-Z_]*[A-Z]\b", page.read_text(encoding="utf-8")))
    assert {name for name in named if name not in all_source()} == set()


def test_the_reference_lists_each_tool_with_exactly_its_arguments():
    listed = {
        name: set(re.findall(r"`(\w+)", re.sub(r"\(.*?\)", "", arguments)))
        for tool, arguments, _ in table("Tool")
        for name in re.findall(r"`(\w+)`", tool)
    }
    assert listed == {name: set(tool.input_schema()["properties"]) for name, tool in TOOLS.items()}


def test_the_reference_lists_every_command():
    listed = {name for names, _ in table("Commands") for name in re.findall(r"`(\w+)`", names)}
    assert listed == {path[0] for path, _ in leaves(COMMAND) if path}


def test_the_reference_lists_every_setting():
    listed = {name for names, _, _ in table("Variable") for name in re.findall(r"`(\w+)", names)}
    assert {field.alias for field in Settings.model_fields.values()} - listed == set()


@each_page
def test_links_resolve(page):
    broken = []
    for link in inline(page, "link_open", "image"):
        address = urlsplit(link.attrs.get("href") or link.attrs["src"])
        target = page.parent / unquote(address.path) if address.path else page
        if not address.scheme and not (
            target.exists() and (not address.fragment or address.fragment in anchors(target))
        ):
            broken.append(address.geturl())
    assert broken == []


def test_the_readme_links_to_every_page():
    linked = {urlsplit(link.attrs["href"]).path for link in inline(PAGES[0], "link_open")}
    assert {f"docs/{page.name}" for page in PAGES[1:]} - linked == set()


@pytest.mark.parametrize(("typed", "offered"), [("unin", "uninstall"), ("install --dr", "--dry-run")])
def test_the_shell_completes_commands_and_options(typed, offered, cli):
    line = {"COMP_WORDS": f"agent-memory {typed}", "COMP_CWORD": len(typed.split())}
    assert cli(_AGENT_MEMORY_COMPLETE="complete_bash", **line).out.split() == [offered]
