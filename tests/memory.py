import tracemalloc


def peak_bytes(call):
    """What a call returns, and the most memory that Python and NumPy held for it."""
    tracemalloc.start()
    try:
        return call(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
