"""Calling a provider: its models, HTTP and errors, the scheduling of calls, and ADK's runtime."""
