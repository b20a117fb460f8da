"""Each use case's request beside its reply, shared by the tools, the commands and the Python API."""
