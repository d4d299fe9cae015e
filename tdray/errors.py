"""The two ways in which a run ends badly."""


class InputError(Exception):
    """The user's input is wrong. The message names the file, row or key. Exit status 2."""


class WorkError(Exception):
    """The input was fine, but the work failed. Exit status 1."""
