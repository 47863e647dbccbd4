"""Numbers and commands as people read them."""

import os
import shlex
import shutil
import sysconfig


def fitness_text(fitness: float, name: str) -> str:
    return f"{fitness:.2%}" if name.endswith("accuracy") else f"{fitness:.6g}"


def duration_text(seconds: float) -> str:
    for unit, length in (("days", 86_400), ("h", 3_600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:.1f} {unit}"
    return f"{seconds:.1f} s"


def command_name(program: str = "lightning-nas") -> str:
    """What to type for one of this environment's programs, whether or not the environment is activated."""
    installed = shutil.which(program, path=sysconfig.get_path("scripts"))
    if installed is None or shutil.which(program) == installed:
        return program
    return shlex.quote(min(installed, os.path.join(".", os.path.relpath(installed)), key=len))  # noqa: PTH118
