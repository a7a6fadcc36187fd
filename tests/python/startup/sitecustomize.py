"""The tests' programs run this first. Garbage collection is 40% of PyTorch's start and exit."""

import atexit
import gc

gc.set_threshold(100_000)
atexit.register(gc.freeze)
