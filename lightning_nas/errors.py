"""The exceptions that cross package borders."""

CEILINGS = {
    "cells_per_stage": 100,
    "devices": 256,
    "width": 512,
    "workers": 1024,
    "image_size": 4096,
    **dict.fromkeys(["batch_size", "filters"], 8192),
    **dict.fromkeys(["population_size", "sample_size", "starts", "inner_generations", "trees"], 10_000),
    "seeds": 100_000,
}
"""Past these a setting is a slip of the hand, which would hang the run or use up the memory."""


class UserError(ValueError):
    """Bad input. The message is one paragraph with the cause and the remedy, shown without a traceback."""


class Interrupted(BaseException):
    """Work was abandoned because the run is stopping. Not an `Exception`, so it never fails a trial."""


def trainer_mistake(error: Exception) -> UserError:
    """Lightning's complaint about its settings, as one paragraph."""
    return UserError(f"The `trainer` settings need a change. {' '.join(str(error).split())}")


def require(condition: object, message: str) -> None:
    if not condition:
        raise UserError(message)


def require_positive(**settings: float | None) -> None:
    """Each is None or above zero, and within `CEILINGS` if its name is there."""
    for name, value in settings.items():
        if value is not None:
            require(value > 0, f"{name} must be above zero, but is {value}.")
            most = CEILINGS.get(name, value)
            require(value <= most, f"{name} may be at most {most:,}, but is {value:,}. Lower it.")
