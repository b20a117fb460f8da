"""The commands that are one operation each, as plain data.

Typer builds them from this table, and `quick` reads it too, because importing Typer takes longer than a search.
"""

import os

from agent_memory.errors import InvalidInputError

ONE, MANY, FLAG = "one", "many", "flag"
# What the command line gave for each option, by name.
Values = dict[str, object]


class Option:
    def __init__(self, flags: str, text: str, kind: str = ONE, *, name: str = "", required: bool = False) -> None:
        """`flags` without a dash is a positional argument. `name` is the operation's argument, if that differs."""
        self.flags, self.help, self.kind, self.required = flags.split(), text, kind, required
        self.name = name or self.flags[0].partition("/")[0].lstrip("-").replace("-", "_")
        self.is_positional = not flags.startswith("-")


class EverydayCommand:
    def __init__(
        self,
        operation: str,
        text: str,
        examples: list[str],
        options: list[Option],
        *,
        defaults: Values | None = None,
        lines_per_hit: int | None = None,
    ) -> None:
        self.operation, self.help, self.examples = operation, text, examples
        self.options, self.defaults, self.lines_per_hit = [*options, JSON], defaults or {}, lines_per_hit

    def arguments(self, values: Values) -> Values:
        """The operation's arguments."""
        given = {name: value for name, value in values.items() if value not in (None, [], ())}
        arguments = self.defaults | {name: given[name] for name in given.keys() - {JSON.name, ALL_PROJECTS.name}}
        if isinstance(words := arguments.get("query"), list):
            arguments["query"] = " ".join(words)
        if isinstance(tags := arguments.get("tags"), list):
            arguments["tags"] = [tag for tag in ",".join(tags).split(",") if tag.strip()]
        if isinstance(start := arguments.pop("id_or_entity", None), str):
            arguments["id" if start.isdecimal() else "entity"] = start
        if "place" in arguments:
            arguments["folder"] = os.getcwd()  # noqa: PTH109
        settling = [name for name in ("fix", "supersede", "keep") if name in arguments]
        if len(settling) > 1:
            raise InvalidInputError("Pass only one of --fix, --supersede and --keep.")
        for name in settling:
            arguments |= {"action": "review" if name == "keep" else name, "ids": arguments.pop(name), "apply": True}
        return arguments


JSON = Option("--json", "Print the result as JSON.", FLAG, name="as_json")
PROJECT = Option("--project -p", "A project's name, or 'global'. The default is this repository's project.")
ALL_PROJECTS = Option("--all-projects", "Cover every project, not only this repository's.", FLAG)
_SCOPE = [PROJECT, ALL_PROJECTS]
_FILES = Option("--file", "A file in the repository that this is about. Can be repeated.", MANY, name="files")
_FILES_AT_HAND = Option(
    "--file",
    "A file at hand, from the repository's root, or its lines as PATH:12-30. Can be repeated.",
    MANY,
    name="files",
)
_KIND = Option("--kind", "decision, fact, preference, finding, todo or general.")
_LABELS = [
    _KIND,
    _FILES,
    Option("--recall-when", "A task or symptom for which it should be recalled. Up to five times.", MANY),
    Option("--importance", "0 to 1, or low, medium, high or critical."),
    Option("--occurred-at", "When the text became true, in ISO 8601."),
]
_FILTERS = [
    Option("--kind", "Only this kind: decision, fact, preference, finding, todo, general, episode or commit."),
    Option("--tag --tags", "Only memories with this tag. Can be repeated.", MANY, name="tags"),
    Option("--session", "Only memories of this session."),
]
_AS_OF = Option("--as-of", "Use what was true at this time, in ISO 8601.")

COMMANDS = {
    "add": EverydayCommand(
        "ingest_memory",
        "Save a memory.",
        ['add "Deploys go out on Tuesdays." --kind fact', 'add "I prefer short replies." -p global', "add - < a.txt"],
        [
            Option("text", "What to remember, or - to read it from standard input.", required=True),
            PROJECT,
            *_LABELS,
            Option("--tag --tags", "A tag, or several separated by commas. Can be repeated.", MANY, name="tags"),
            Option("--source", "Where it comes from, such as <repo>@<branch>."),
            Option("--pinned", "Show it at the start of every session.", FLAG),
            Option("--session", "The session that it belongs to."),
            Option("--supersedes", "The ids of the memories that it replaces, separated by commas."),
            Option("--wait", "Wait for the model's summary. Otherwise a server adds it later.", FLAG),
        ],
        defaults={"wait": False},
    ),
    "update": EverydayCommand(
        "update_memory",
        "Change a memory, and keep its earlier version.",
        ['update 12 "The linter is ruff."', "update 12 --old flake8 --new ruff", "update 12 --pinned"],
        [
            Option("id", "The memory's id.", required=True),
            Option("text", "The new text, or - to read it from standard input."),
            Option("--old", "To change part of the text: that part, exactly."),
            Option("--new", "What replaces --old. Pass '' to remove it."),
            *_SCOPE,
            *_LABELS,
            Option("--tag --tags", "The new tags, which replace all others. Pass '' for none.", MANY, name="tags"),
            Option("--pinned/--unpinned", "Whether to show it at the start of every session.", FLAG),
            Option("--feedback", "helpful or misleading."),
        ],
    ),
    "search": EverydayCommand(
        "search_memories",
        "Find memories and passages of documents. With no query, list the newest.",
        ['search "why did we drop Redis?"', "search --mode keyword -- --no-verify", "search --tag ci"],
        [
            Option("query", "A question, words or an identifier.", MANY),
            Option("--limit -n", "The number of hits, up to 50. The default is 5."),
            *_SCOPE,
            _FILES_AT_HAND,
            Option("--mode", "hybrid (the default), keyword or semantic."),
            *_FILTERS,
            Option("--source", "Only this source. A repository's name matches all its branches."),
            Option("--since", "Only from this time on, in ISO 8601."),
            Option("--until", "Only up to this time."),
            _AS_OF,
            Option("--min-trust", "The lowest trust level to include: imported, agent or user."),
            Option("--pinned", "Only pinned memories.", FLAG),
            Option("--library", "Only documents of this library."),
            Option("--version", "Only documents of this version of the library."),
            Option("--include-inactive", "Include superseded and forgotten memories.", FLAG),
            Option("--max-tokens", "The most tokens that the hits may take."),
            Option("--explain", "Show how each hit was scored, and how long each stage took.", FLAG),
        ],
    ),
    "list": EverydayCommand(
        "search_memories",
        "List the newest memories. `show` prints them in full.",
        ["list", "list --kind episode -n 5", "list --all-projects"],
        [Option("--limit -n", "How many, up to 50. The default is 20."), *_SCOPE, *_FILTERS],
        defaults={"limit": 20},
        lines_per_hit=2,
    ),
    "show": EverydayCommand(
        "get_memories",
        "Print memories in full.",
        ["show 12", "show 12 14 --history"],
        [
            Option("ids", "The memories' ids.", MANY, required=True),
            Option("--history", "Include earlier versions.", FLAG),
            *_SCOPE,
        ],
    ),
    "related": EverydayCommand(
        "related_memories",
        "List the memories that are linked to one, or that mention an entity.",
        ["related 12", "related 12 --edge causal --depth 2", "related PaymentRouter"],
        [
            Option("id_or_entity", "A memory's id, or a name or identifier.", required=True),
            Option("--edge", "Follow only these links: semantic, temporal, causal or entity."),
            Option("--depth", "How many links to follow, up to 3. The default is 1."),
            Option("--limit", "How many memories, up to 50. The default is 10."),
            *_SCOPE,
        ],
    ),
    "query": EverydayCommand(
        "query_memory",
        "Answer a question from the memories, and cite them.",
        ['query "How do we deploy?"', 'query "Which port?" --as-of 2026-03-01'],
        [
            Option("question", "What you want to know.", required=True),
            *_SCOPE,
            _FILES_AT_HAND,
            _AS_OF,
            Option("--max-tokens", "The most tokens of memories to answer from. The default is 1500."),
        ],
    ),
    "rules": EverydayCommand(
        "rules",
        "List the rules that were learnt from your sessions, with the words that they rest on.",
        ["rules", "rules --all-projects"],
        _SCOPE,
    ),
    "maintain": EverydayCommand(
        "maintain_memory",
        "Merge duplicates, or archive what is old and unused.",
        ["maintain merge_duplicates", "maintain retention --project shop --apply"],
        [
            Option("action", "merge_duplicates or retention.", required=True),
            Option("ids", "Only these memories.", MANY),
            Option("--apply", "Make the changes, instead of previewing them.", FLAG),
            *_SCOPE,
        ],
    ),
    "why": EverydayCommand(
        "search_memories",
        "Show the turns, commits and notes behind a file or its lines.\n\n"
        "A commit that `learn` has not read is stored when it is first shown.",
        ["why src/cart.py:12", "why cart.py:12-30", "why cart.py -n 20"],
        [
            Option("place", "A file, as PATH, or its lines, as PATH:12 or PATH:12-30.", required=True),
            Option("--limit -n", "The number of hits, up to 50. The default is 5."),
        ],
    ),
    "review": EverydayCommand(
        "maintain_memory",
        "List memories that are stale, or that a later note outdates, with commands that settle them.",
        ["review", "review --project shop", "review --supersede 12", "review --keep 12"],
        [
            Option("--fix", "Bring this stale note up to date, as the review proposes.", MANY),
            Option("--supersede", "Let the later note replace this one, or its outdated sentence.", MANY),
            Option("--keep", "Mark this memory as still true.", MANY),
            *_SCOPE,
        ],
        defaults={"action": "review"},
    ),
}
# Commands that can do more than one operation, in the form in which they do not.
PLAIN_FORMS = {
    "forget": EverydayCommand(
        "forget_memory", "", [], [Option("id", "", required=True), Option("--undo", "", FLAG), *_SCOPE]
    ),
}
