"""The use cases, grouped by feature. Each takes a Context and a request, and returns a reply."""
