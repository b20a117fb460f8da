"""Finding and fetching memories."""
