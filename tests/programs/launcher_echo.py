"""Is installed under a launcher's name, and prints what that launcher would have been given.

With HOLD set, it then stays until it is stopped.
"""

import json
import os
import signal
import sys

sys.stdout.write(f"RESULT {json.dumps({**os.environ, 'args': sys.argv[1:]})}\n")
if "HOLD" in os.environ:
    signal.pause()
