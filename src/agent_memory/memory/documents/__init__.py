"""Documents: large texts that are stored under a name, searched by the chunk and read by the piece."""
