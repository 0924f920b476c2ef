"""What the readers have to say about the files."""

from dataclasses import dataclass, field
from typing import Any


@dataclass
class Ledger:
    """Counts by input, ready for JSON, and the remarks that a user should read before trusting a scan."""

    counts: dict[str, dict[str, Any]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    checksums: dict[str, str] = field(default_factory=dict)  # SHA-256, by input

    def count(self, section: str, **values: Any) -> None:
        """Record counts under an input's name.

        Parameters
        ----------
        section : str
            The input's name.
        **values : object
            The counts by name. Each replaces an earlier one of its name.
        """
        self.counts.setdefault(section, {}).update(values)

    def note(self, message: str) -> None:
        """Record a remark, once.

        Parameters
        ----------
        message : str
        """
        if message not in self.notes:
            self.notes.append(message)
