"""Appends to the run's journal, which `journal.rs` reads. Each of the script's processes may."""

import json
import os
import sys
from typing import NoReturn

MAX_TEXT = 8000

_path = os.environ.get("WARPDIFF_JOURNAL", os.devnull)
_written: set[str] = set()


def write(entry: object) -> None:
    """Each entry stands once."""
    line = json.dumps(entry) + "\n"
    if line not in _written:
        _written.add(line)
        file = os.open(_path, os.O_WRONLY | os.O_APPEND)
        os.write(file, line.encode())
        os.close(file)


def note(sentence: str) -> None:
    """Tells the reader of the report how this run differs from one on a card."""
    write({"note": sentence})


def incomparable() -> None:
    """What the run prints from now on is not what a card would."""
    write("incomparable")


def obstacle(reason: str) -> None:
    """The run differs from the reporter's in a way that may make it fail."""
    write({"obstacle": reason})


def end(how: str, reason: str) -> None:
    """`how` names a variant of `End`."""
    write({"end": {how: reason[:MAX_TEXT]}})


def give_up(reason: str) -> NoReturn:
    """Under `warpdiff exec` the next test can still run."""
    if "WARPDIFF_DEVICE" in os.environ:
        write({"lacks": reason[:MAX_TEXT]})
        raise NotImplementedError(f"warpdiff: {reason}")
    end("Unsupported", reason)
    sys.stdout.flush()
    os._exit(1)
