"""Writing a command's result."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NoReturn

import typer

from blueprint.cli.options import WRONG_USAGE
from blueprint.cli.printing import styled


def fail(message: str, status: int = WRONG_USAGE) -> NoReturn:
    typer.echo(f"{styled('error:', 'red')} {message}", err=True)
    raise typer.Exit(status)


@contextmanager
def failing_on(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        fail(f"{path}: {error.strerror}")


def exists(path: Path) -> bool:
    """Fails on a path that can't be looked at, such as one that is too long."""
    with failing_on(path), suppress(FileNotFoundError):
        path.stat()
        return True
    return False


def starts_with(path: Path, mark: str) -> bool:
    with failing_on(path), path.open(encoding="utf-8-sig", errors="replace") as file:
        return file.read(len(mark)) == mark


def require_own(path: Path, mark: str, force: bool) -> None:
    """Only a file that starts with `mark` may be replaced without `force`."""
    if not exists(path):
        return
    if not path.is_file():
        fail(f"{path} is not a regular file")
    if not force and not starts_with(path, mark):
        fail(f"{path} exists and Blueprint didn't write it; --force replaces it")


def write_over_own(path: Path, text: str, mark: str, force: bool) -> None:
    """All of the text or none."""
    require_own(path, mark, force)
    target = path.resolve()
    draft = target.with_name(f".{target.name}.{os.getpid()}.tmp")
    with failing_on(path):
        try:
            draft.write_text(text, "utf-8", newline="\n")
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
