"""The command line. Commands open the store themselves, so they need no server.

Each imports what it uses when it runs, because the store and the schemas take a second to import.
"""
