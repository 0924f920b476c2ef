"""The errors that users are meant to read."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


class InputError(ValueError):
    """A mistake in the user's files or options. The message names the file, place, cause and cure."""


class RunError(RuntimeError):
    """A run could not go on for a reason outside its inputs, such as a full disk or a killed worker."""


@contextmanager
def writing_to(folder: str | Path) -> Iterator[None]:
    """Turn a failure of the file system, such as a full disk, into a RunError that explains it.

    Parameters
    ----------
    folder : path
        Where the enclosed code writes.
    """
    try:
        yield
    except OSError as error:
        cause, file = error.strerror or error, Path(str(error.filename or folder)).absolute()
        if file.is_relative_to(Path(folder).absolute()) or Path(folder).absolute().is_relative_to(file):
            problem = (
                f"Cannot write to {folder}: {cause}. Check that you may write there and that it has room"
            )
        else:
            problem = f"Cannot use {file}: {cause}. Check that every worker can reach it"
        raise RunError(f"{problem}, then run the same command again. Finished work is kept.") from error
