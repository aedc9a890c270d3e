"""Refusals that are not about what was asked, and so have an HTTP status of their own."""

from motewatch.core.errors import MotewatchError


class MissingError(MotewatchError):
    """There is no such site, job or feed."""


class ConflictError(MotewatchError):
    """The site is no longer as the caller saw it."""


class BusyError(MotewatchError):
    """There is no room for more work just now."""
