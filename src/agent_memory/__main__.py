"""The `agent-memory` command."""

import gc
import os
import sys


def main() -> None:
    # A hook runs on every prompt, so it bypasses the command line's imports, except for its help.
    if sys.argv[1:2] == ["hook"] and not {"-h", "--help"} & set(sys.argv):
        from agent_memory.hooks.command import run_and_exit

        run_and_exit(sys.argv[2:])

    # Imports make no garbage, yet the collector would go through their objects many times.
    gc.disable()
    from agent_memory.cli.quick import run_on_server

    if run_on_server(sys.argv[1:]):
        # The output is flushed, so skip the slow shutdown of the interpreter.
        os._exit(0)

    from agent_memory.cli.main import run

    gc.freeze()
    # Most commands import far more. Together with the collection at exit, the default would add a third to their time.
    gc.set_threshold(50_000)
    gc.enable()
    try:
        run()
    finally:
        gc.freeze()


if __name__ == "__main__":
    main()
