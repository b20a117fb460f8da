"""Talking to a provider: its models, credentials and errors, the queue of calls, and ADK's runtime."""
