"""Files as bytes and as text, with errors that name the file."""

import gzip
import hashlib
import os
import unicodedata
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import IO, Any, cast

from gwaskpsi.errors import InputError

FilePath = str | os.PathLike[str]

# A sheet of numbers has too few letters to tell code pages apart: offered more, the library often
# misreads these. They are in order of preference.
_ENCODINGS = ["ascii", "utf_8", "utf_16", "cp1252"]


@contextmanager
def open_bytes(path: FilePath) -> Iterator[IO[bytes]]:
    """Open a file, gzipped or not. A failure to open or to unzip it becomes an InputError.

    Parameters
    ----------
    path : path

    Yields
    ------
    file object
        The unzipped bytes.
    """
    try:
        with open(path, "rb") as raw:
            yield cast(IO[bytes], gzip.GzipFile(fileobj=raw)) if raw.peek(2)[:2] == b"\x1f\x8b" else raw
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path}: the gzip data are damaged ({error}). Copy or download it again.") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}. Check the path.") from None


def decode(data: bytes, path: FilePath) -> str:
    """The text of a file that a person or a spreadsheet wrote, with Unix line ends.

    Parameters
    ----------
    data : bytes
    path : path
        For the message if the data are not text.

    Returns
    -------
    str
        In Unicode's composed form (NFC).
    """
    from charset_normalizer import from_bytes

    matches = from_bytes(data, cp_isolation=_ENCODINGS, threshold=1.0)
    match = min(matches, key=lambda match: _ENCODINGS.index(match.encoding), default=None)
    if match is None or "\0" in (text := str(match)):
        raise InputError(f"{path}: this is not a text file. Save it as UTF-8 text or as an .xlsx workbook.")
    return unicodedata.normalize("NFC", text).replace("\r\n", "\n").replace("\r", "\n")


def read_text(path: FilePath) -> str:
    """The text of a file, gzipped or not, with Unix line ends.

    Parameters
    ----------
    path : path

    Returns
    -------
    str
    """
    with open_bytes(path) as stream:
        return decode(stream.read(), path)


def checksum(paths: Iterable[FilePath]) -> str:
    """SHA-256 of the files' bytes, one after the other.

    Parameters
    ----------
    paths : iterable of path

    Returns
    -------
    str
        In hexadecimal.
    """
    digest = hashlib.sha256()
    for path in paths:
        with open(path, "rb") as stream:
            hashlib.file_digest(stream, lambda: digest)
    return digest.hexdigest()


def examples(values: Iterable[Any], most: int = 5) -> str:
    """The first few values, for a message.

    Parameters
    ----------
    values : iterable of object
    most : int, optional

    Returns
    -------
    str
        Joined by commas, with `...` if there are more than `most`; `none` if there are none.
    """
    first = [str(value)[:60] for value in islice(values, most + 1)]
    return ", ".join(first[:most] + ["..."] * (len(first) > most)) or "none"
