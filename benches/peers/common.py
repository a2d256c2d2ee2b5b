"""Where the harness keeps things, and how it speaks and fails."""

import os
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
CHECKOUT = HERE.parent.parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "landfall", "peers")


class Failure(Exception):
    """Something that makes a figure worthless."""


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def call(*command: str | Path) -> None:
    """Runs a tool, whose output matters only if it fails."""
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False)
    if done.returncode:
        raise Failure(f"{command[0]} failed:\n{done.stdout}")


def write_whole(path: Path, text: str) -> None:
    """An interruption leaves the old file or the new one."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f"{path.name}.{os.getpid()}")
    draft.write_text(text, encoding="utf-8")
    draft.replace(path)
