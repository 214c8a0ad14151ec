import os

# Spinning threads make training crawl when the machine has other work.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")
