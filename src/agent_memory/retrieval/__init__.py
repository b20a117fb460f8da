"""From a query to its best passages: candidates, signals, ranking and relevance."""
