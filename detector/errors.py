"""Failures that a user can act on. The command line prints each as one line, with no traceback."""


class DetectorError(Exception):
    """The work failed for a reason that the message names. Exit status 1."""


class UsageError(DetectorError, ValueError):
    """A flag, setting or argument is wrong. Exit status 2."""


class StateError(DetectorError):
    """Saved state is damaged, too new, or does not fit the settings. It was left untouched."""
