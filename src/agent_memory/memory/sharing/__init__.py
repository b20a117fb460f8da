"""Sharing a project's memories as files in its repository."""
