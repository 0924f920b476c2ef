"""Set gwaskpsi up in a virtual environment, then run the demo or the tests. It needs only Python.

    python3 scripts/quickstart.py demo [OPTIONS OF gwaskpsi demo]
    python3 scripts/quickstart.py test [OPTIONS OF pytest]

The environment is .venv in the checkout, or the directory that GWASKPSI_VENV names. A new one uses the
interpreter that .python-version names if the machine has it, and otherwise the one that runs this script.
"""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PINNED_VERSION = tuple(map(int, (ROOT / ".python-version").read_text().split(".")))  # also the minimum
# The extras that the tests use, with the distribution that each installs.
EXTRAS = {"dask": "distributed", "vcf": "cyvcf2", "pgen": "pgenlib", "bgen": "bgen"}


def run_command(*command):
    status = subprocess.call([str(argument) for argument in command])
    if status:
        sys.exit(status)


def format_version(version):
    return ".".join(map(str, version))


def get_version(interpreter):
    """Return the (major, minor) version of an interpreter's command, or None if it does not run."""
    try:
        command = [*interpreter, "-c", "import sys; print(*sys.version_info[:2])"]
        return tuple(map(int, subprocess.run(command, capture_output=True, check=True).stdout.split()))
    except (OSError, subprocess.CalledProcessError):
        return None


def find_interpreter():
    """Return the command of the pinned interpreter if it is installed, and otherwise of this one."""
    pinned = format_version(PINNED_VERSION)
    commands = [[sys.executable], ["py", f"-{pinned}"] if os.name == "nt" else [f"python{pinned}"]]
    return next((command for command in commands if get_version(command) == PINNED_VERSION), commands[0])


def has_wheel(python, distribution):
    options = ["--dry-run", "--no-deps", "--only-binary=:all:"]
    command = [str(python), "-m", "pip", "install", *options, distribution]
    return subprocess.run(command, capture_output=True).returncode == 0


def select_extras(python, version):
    """Return the extras for the tests, without those that have no wheel for an unpinned interpreter."""
    extras = ["test"]
    for extra, distribution in EXTRAS.items():
        if version == PINNED_VERSION or has_wheel(python, distribution):
            extras.append(extra)
        else:
            print(
                f"Leaving out the extra {extra}: {distribution} has no wheel for Python "
                f"{format_version(version)}. Its tests are skipped; Python {format_version(PINNED_VERSION)} "
                "runs them.",
                file=sys.stderr,
            )
    return extras


def main():
    if sys.argv[1:2] not in (["demo"], ["test"]):
        sys.exit(__doc__)
    task, *options = sys.argv[1:]
    environment = Path(os.environ.get("GWASKPSI_VENV", ROOT / ".venv")).absolute()
    script_directory = environment / ("Scripts" if os.name == "nt" else "bin")
    python, exists = script_directory / "python", any(script_directory.glob("pip*"))

    interpreter = [str(python)] if exists else find_interpreter()
    version = get_version(interpreter)
    if version is None or version < PINNED_VERSION:
        actual = "does not run" if version is None else f"is Python {format_version(version)}"
        remedy = f"Remove {environment}" if exists else "Install it"
        sys.exit(
            f"gwaskpsi needs Python {format_version(PINNED_VERSION)} or later, and {interpreter[0]} "
            f"{actual}. {remedy}, then run this command again."
        )
    print(f"Setting up {environment} with Python {format_version(version)}", file=sys.stderr, flush=True)
    if not exists:
        run_command(*interpreter, "-m", "venv", environment)
    extras = f"[{','.join(select_extras(python, version))}]" if task == "test" else ""
    run_command(python, "-m", "pip", "install", "--quiet", "--editable", f"{ROOT}{extras}")
    if task == "test":
        os.chdir(ROOT)
        run_command(python, "-m", "pytest", "--numprocesses=auto", "--maxprocesses=4", *options)
    else:
        run_command(python, "-m", "gwaskpsi", "demo", *options)
        print(f"The command is {script_directory / 'gwaskpsi'}", file=sys.stderr)


if __name__ == "__main__":
    main()
