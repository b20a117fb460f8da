"""Storing and updating notes, and all that is derived from them."""
