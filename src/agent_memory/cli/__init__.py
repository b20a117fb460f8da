"""The command line. Commands run the use cases in their own process, so they need no server.

Each imports what it uses when it runs: the store and the schemas take a second, which `--help` should not pay.
"""
