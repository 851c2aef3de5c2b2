"""``python -m vanishing``."""

import sys

from vanishing._cli import main

if __name__ == "__main__":
    sys.exit(main())
