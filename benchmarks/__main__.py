"""Measure agent-memory. The exit status is 1 if a benchmark finds a broken guarantee. See docs/benchmarks.md."""

import argparse
import importlib
import sys
from collections.abc import Sequence

# Each module has `add_arguments(parser)` and `run(options)`, which may return a list of failures.
BENCHMARKS = {
    "recall": ("recall", "how often a search finds the evidence, beside other methods and tools"),
    "weights": ("weights", "fit the ranking's weights, and measure what each signal adds"),
    "tokens": ("tokens", "the size of a search's reply"),
    "changes": ("changes", "what is recalled after a fact has changed"),
    "revisions": ("revisions", "rivals and the review, on the real histories of instruction files"),
    "rivals": ("rivals", "fit the weights that judge rivals, and show what each threshold trades"),
    "prompt-hook": ("prompt_hook", "what the prompt hook shows, and when it is silent"),
    "crowding": ("crowding", "finding notes among thousands of episodes and commits"),
    "faithfulness": ("faithfulness", "how much of real sessions is captured, and how many fixes are true"),
    "staleness": ("staleness", "how many stale marks are right, and what checking costs"),
    "undone": ("undone", "how many marks of reverts and deleted branches are right, and how many are missed"),
    "why": ("why", "finding the commit behind the lines that a task edits"),
    "documents": ("documents", "answering from a long document"),
    "redaction": ("redaction", "missed secrets and false alarms"),
    "model": ("real_model", "what your own LLM adds"),
    "lookups": ("lookups", "what the QueryAgent's lookups add, with a played model"),
    "latency": ("latency", "search and write times, by store size"),
    "overhead": ("overhead", "calls, commands, start-up and disk use against their lower bounds"),
    "sessions": ("sessions", "what the hooks add to the real Claude Code's tool calls, and the time to full recall"),
    "features": ("features", "every feature through each interface, on a small store and a large real one"),
    "learning": ("learning", "`learn` on a large transcript, and searches while it runs"),
    "large-log": ("large_log", "loading a 50 MB log into a busy server"),
    "import": ("importing", "import and export rates"),
    "sharing": ("sharing", "syncing a folder of shared notes"),
    "dashboard": ("dashboard", "page load times in Chromium"),
    "kills": ("faults.kills", "kill -9 at random moments"),
    "contention": ("faults.contention", "many writers on one store"),
    "damage": ("faults.damage", "flipped bits in a store"),
    "disk": ("faults.disk", "a full disk"),
    "soak": ("faults.soak", "resource use over a long run"),
    "sizing": ("team.sizing", "PostgreSQL's latency and size"),
    "parity": ("team.parity", "PostgreSQL's recall against SQLite's"),
    "failover": ("team.failover", "killing one of two replicas"),
    "make-tasks": ("commits", "make a data set from a git history"),
}


def main(arguments: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    commands = parser.add_subparsers(metavar="BENCHMARK", required=True)
    for name, (module_name, summary) in BENCHMARKS.items():
        command = commands.add_parser(name, help=summary)
        # Only the chosen one is imported, since some need a browser or PostgreSQL's driver.
        if name in arguments[:1]:
            module = importlib.import_module(f"benchmarks.{module_name}")
            command.description = module.__doc__
            command.set_defaults(run=module.run)
            module.add_arguments(command)
    options = parser.parse_args(arguments)
    if failures := options.run(options):
        sys.exit("\n".join(["Failed:", *failures[:20]]))


if __name__ == "__main__":
    main(sys.argv[1:])
