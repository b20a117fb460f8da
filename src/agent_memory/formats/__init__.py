"""File formats: the text of documents, the readers of `import` and the writers of `export`."""
