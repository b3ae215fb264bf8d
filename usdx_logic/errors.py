"""The ways in which a job ends early through no fault of the program."""


class UsdxError(Exception):
    """Bad input or a missing resource. The message is one line, written for the user, and names the cause."""


class ScaleError(UsdxError):
    """The image's size in mm is unknown or implausible. Giving the spacing mends it."""


class Cancelled(Exception):
    """The user stopped the job. This is not a failure."""
