#!/usr/bin/env python3
"""Really use as many megabytes as the argument says."""

import sys

block = b"x" * (int(sys.argv[1]) << 20)
