"""The interface between batch processing and one analysis type."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

from ..body.size import BodySize
from ..images.scan import Scan
from ..images.sources import Source
from ..results.case import AnyCase
from ..results.store import AnyStore


@dataclass(frozen=True, kw_only=True)
class Task(ABC):
    """An analysis type with its settings."""

    store_type: ClassVar[type[AnyStore]]
    needs_body_size: ClassVar[bool] = False  # Whether height and weight affect more than the indexed values.

    thread_count: int = 0  # 0 uses all cores.
    bsa_formula: str | None = None  # None keeps each case's formula.

    @abstractmethod
    def get_settings(self, case_id: str, source: Source | None) -> dict[str, Any]:
        """Return the settings for `case_id` and `source` as JSON values.

        A case with other settings is measured again.
        """

    def get_auxiliary_scan_key(self, settings: dict[str, Any]) -> object:
        """Return the part of `settings` that identifies the scans read in addition to the CT.

        The headers of those scans may contain the body size.
        """
        return None

    def load_resources(self) -> None:
        """Load the resources that `measure_case` needs. This runs while the scan is being read."""
        return

    @abstractmethod
    def measure_case(self, case_id: str, source: Source | None, scan: Scan, body_size: BodySize) -> AnyCase:
        """Measure `scan` as the case `case_id`, with `body_size`. `source` is None for a scan that has no file."""
