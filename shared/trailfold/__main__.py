"""`python -m trailfold`."""

import sys

from trailfold.cli.main import main

sys.exit(main())
