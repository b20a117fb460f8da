import time


def eventually(condition, seconds=90):
    """Wait for a truthy value and return it. The limit is generous: it catches a hang, and measures nothing."""
    started = time.monotonic()
    while not (value := condition()):
        waited = time.monotonic() - started
        assert waited < seconds, f"still false after {seconds} s"
        # Most waits are over in milliseconds, and a long one should leave the CPU to what it waits for.
        time.sleep(min(0.002 + waited / 10, 0.1))
    return value
