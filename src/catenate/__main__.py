"""`python -m catenate`."""

import sys

from catenate.cli import main

if __name__ == "__main__":
    sys.exit(main())
