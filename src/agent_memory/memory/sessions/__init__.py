"""What is remembered unasked, from sessions and from commits, and what is made of it."""
