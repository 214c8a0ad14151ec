import os
import signal

# Spinning threads make training crawl when the machine has other work.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")
# A shell starts background jobs with Ctrl-C ignored, and some tests send it.
signal.signal(signal.SIGINT, signal.default_int_handler)
