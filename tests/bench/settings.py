"""What the environment says about how to measure. hack/bench lists the variables."""

import os
import shutil
from pathlib import Path


def number(variable: str, default: int) -> int:
    text = os.environ.get(variable) or str(default)
    if not (text.isdecimal() and int(text)):
        raise SystemExit(f"{variable} must be a number above 0, not {text}")
    return int(text)


def program(variable: str, default: str = "") -> str:
    """Its absolute path."""
    name = os.environ.get(variable) or default
    if not (found := shutil.which(name)):
        raise SystemExit(f"there is no program {name}: set {variable} to its path")
    return str(Path(found).absolute())


RUNS = number("DAVIT_BENCH_RUNS", 5)
REST_SECONDS = number("DAVIT_BENCH_REST", 60)
