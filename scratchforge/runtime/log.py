"""The package's logger. Only the command line attaches a handler to it."""

import logging

logger = logging.getLogger("scratchforge")
