"""Cached measurements on a few slices of a series, for decisions that the DICOM headers cannot settle."""

import hashlib
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...errors import InputError
from ..geometry.volume import Array
from ..io.archives import FileReader
from ..io.cache import HeaderCache
from ..io.hashing import compute_short_hash
from .headers import SliceHeader, read_demographics, read_series_label
from .pixels import read_hu

SLICES_PER_SERIES = 5


class SampleStatistics(NamedTuple):
    """Image statistics of a series. A value is None if the slices show too little tissue or cannot be decoded."""

    noise_hu: float | None = None
    has_contrast: bool | None = None


class SliceSampler:
    """Computes values from the contents of DICOM files, and caches them until a file changes."""

    def __init__(self, file_reader: FileReader, cache: HeaderCache | None = None) -> None:
        """Read files through `file_reader`, and store computed values in `cache`."""
        self._file_reader = file_reader
        self._cache = cache or HeaderCache(None)

    def hash_pixels(self, header: SliceHeader) -> str:
        """Return a hash of the HU of the slice `header`, independent of its encoding; empty if it cannot be decoded."""
        return self.measure_slices("digest", [header], lambda hu: hashlib.sha256(hu.tobytes()).hexdigest()[:24]) or ""

    def get_file_signature(self, header: SliceHeader) -> str:
        """Return a string that identifies the file of `header`, for use when its pixels cannot."""
        return repr(self._file_reader.get_signature(header.path))

    def compute_statistics(self, slices: Sequence[SliceHeader]) -> SampleStatistics:
        """Estimate the noise and detect contrast in a sample of `slices`, which must be in spatial order."""
        from ..contrast import detect_contrast_in_slices
        from ..noise import estimate_noise_hu

        sampled_slices = [
            slices[int(fraction * len(slices))] for fraction in np.linspace(0.15, 0.85, SLICES_PER_SERIES)
        ]
        pixel_mm = sampled_slices[0].pixel_spacing_mm[0]
        statistics = self.measure_slices(
            "look",
            sampled_slices,
            lambda hu: [estimate_noise_hu(list(hu), pixel_mm), detect_contrast_in_slices(hu, pixel_mm)],
        )
        return SampleStatistics(*statistics or ())

    def count_demographic_differences(self, headers: Sequence[SliceHeader]) -> list[list[int]]:
        """Count, for each pair of `headers`, how many of name, birth date, sex and study date differ.

        Only the counts are cached, never the values.
        """

        def compare_demographics() -> list[list[int]]:
            demographics = [read_demographics(header.path, self._file_reader) for header in headers]
            return [
                [
                    sum(
                        bool(first_value and second_value and first_value != second_value)
                        for first_value, second_value in zip(first, second, strict=True)
                    )
                    for second in demographics
                ]
                for first in demographics
            ]

        return self._get_or_compute("differences", headers, compare_demographics) or [
            [0 for _ in headers] for _ in headers
        ]

    def hash_series_label(self, header: SliceHeader, study_key: str) -> str:
        """Hash `study_key` and the series label of `header` to 30 hex digits, for a series without a UID.

        Stored case IDs depend on the value.
        """

        def compute_hash() -> str:
            return compute_short_hash(study_key + repr(read_series_label(header, self._file_reader)), 30)

        return self._get_or_compute(f"label {study_key}", [header], compute_hash) or compute_short_hash(study_key, 30)

    def measure_slices(self, cache_prefix: str, slices: Sequence[SliceHeader], measure: Callable[[Array], Any]) -> Any:
        """Return `measure` of the HU of `slices`, cached under `cache_prefix`; None if they cannot be read."""
        return self._get_or_compute(cache_prefix, slices, lambda: measure(read_hu(slices, self._file_reader)))

    def _get_or_compute(self, cache_prefix: str, slices: Sequence[SliceHeader], compute: Callable[[], Any]) -> Any:
        try:
            signatures = [(header.frame_index, self._file_reader.get_signature(header.path)) for header in slices]
            cache_key = f"{cache_prefix} {signatures[0]}"
            if (value := self._cache.get_value(cache_key, repr(signatures))) is None:
                value = compute()
                self._cache.put_value(cache_key, repr(signatures), value)
            return value
        except (InputError, OSError):
            return None
