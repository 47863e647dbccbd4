"""The exceptions that cross package borders."""


class UserError(ValueError):
    """Bad input. The message is one paragraph with the cause and the remedy, shown without a traceback."""


class Interrupted(BaseException):
    """Work was abandoned because the run is stopping. Not an `Exception`, so it never fails a trial."""


def require(condition: object, message: str) -> None:
    if not condition:
        raise UserError(message)


def require_positive(**settings: float | None) -> None:
    for name, value in settings.items():
        require(value is None or value > 0, f"{name} must be above zero, but is {value}.")
