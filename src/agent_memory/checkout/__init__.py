"""Reading a git checkout: its project, commits and renames, and whether a memory is stale."""
