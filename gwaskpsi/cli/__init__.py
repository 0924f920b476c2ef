"""The command line: options in, library calls, messages out.

The library is imported on use, so that --help answers at once.
"""

import atexit
import gc
import sys

from gwaskpsi.cli.commands import app
from gwaskpsi.errors import InputError, RunError


def main() -> None:
    """Run the command line. Bad input, a failed run or a lack of memory ends it with a message."""
    atexit.register(gc.freeze)  # collecting all the libraries at exit takes half a second
    try:
        app(prog_name="gwaskpsi")
    except (InputError, RunError) as error:
        sys.exit(f"Error: {error}")
    except MemoryError:
        sys.exit("Error: out of memory. Allot more, or lower --jobs. Finished work is kept.")
