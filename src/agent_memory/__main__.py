"""The `agent-memory` command."""

import gc
import sys


def main() -> None:
    # A hook runs on every prompt, so it bypasses the command line's imports, except for its help.
    if sys.argv[1:2] == ["hook"] and not {"-h", "--help"} & set(sys.argv):
        from agent_memory.hooks.command import run_and_exit

        run_and_exit(sys.argv[2:])

    from agent_memory.cli.quick import run_on_server

    if not run_on_server(sys.argv[1:]):
        from agent_memory.cli.main import run

        # What was imported is never garbage, yet the collector would go through it several times at exit.
        gc.freeze()
        run()


if __name__ == "__main__":
    main()
