"""How the product speaks to its user: one kind of error, and notes on standard error."""

import sys

from tqdm import tqdm


class UserError(ValueError):
    """Something the user can put right. The commands print it as one message and exit with status 2."""


def note(message: str) -> None:
    """Print to standard error, above any progress bar, so that standard output holds results alone."""
    tqdm.write(message, file=sys.stderr)
