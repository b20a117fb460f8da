"""Keeping the store tidy: forgetting, merging, retention, trust and consolidation."""
