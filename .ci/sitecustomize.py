"""`.ci/run` puts this into the Pythons that it installs.

The tests start thousands of processes, which do little but import. Collecting garbage among all those modules, as they
load and again at exit, would take up to a third of that time.
"""

import atexit
import gc

gc.set_threshold(50_000, 20, 20)
atexit.register(gc.freeze)
