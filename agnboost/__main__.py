"""`python -m agnboost`."""

import sys

from agnboost.cli import main

if __name__ == "__main__":
    sys.exit(main())
