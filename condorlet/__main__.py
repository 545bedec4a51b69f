"""`python -m condorlet` is `condorlet`."""

import sys

from condorlet.commands.main import main

sys.exit(main())
