"""Whether two notes say the same, or differ."""
