"""Errors whose text is written for the user: the cause, then what to do."""


class TrainerError(Exception):
    """The base of every error that this package raises on purpose."""


class InputError(TrainerError, ValueError):
    """The data, settings or folder cannot be used as given."""


class EngineError(TrainerError):
    """The engine failed, and no fallback was left."""


class EngineMissingError(EngineError):
    """No Python with the pinned TensorFlow stack has been set up yet."""


class CancelledError(TrainerError):
    """The user cancelled before there was a result."""
