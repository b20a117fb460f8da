"""Whether work still stands in a checkout: its reverts, and its branches that were deleted without being merged."""
