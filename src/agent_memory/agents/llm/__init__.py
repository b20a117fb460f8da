"""Calling a provider: its address, its models, HTTP and errors."""
