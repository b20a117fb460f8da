"""All that is asked of a git checkout.

Hooks import this package, so like them it keeps to the cheapest parts of the standard library.
"""
