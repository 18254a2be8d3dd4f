"""The HU histograms of the intrapericardial volume and the probe, with the HU threshold marked."""

from typing import Any

import numpy as np

from EpicardialFatLib.cases.case import Case
from EpicardialFatLib.cases.segments import FAT, PERICARDIUM
from EpicardialFatLib.denoising.parameters import DenoisingParameters
from EpicardialFatLib.fat.probe import ProbeResult
from EpicardialFatLib.images.geometry.cropped_mask import CroppedMask
from EpicardialFatLib.images.geometry.volume import Array

from ..common.chart import Chart

BIN_EDGES_HU = np.arange(-254.5, 55, 7)
_SERIES_COLORS = {"Pericardium": PERICARDIUM.color, "Probe": (220, 60, 90), "Threshold": FAT.color}


class HistogramChart(Chart):
    def __init__(self, scene: Any) -> None:
        super().__init__(scene, "Epicardial fat histogram", _SERIES_COLORS)
        self.set_ranges((-250, 50), (0, 1.5))
        self.node.SetLegendVisibility(True)
        self.node.SetLegendFontSize(9)
        self._cached_mask: CroppedMask | None = None
        self._denoising = DenoisingParameters()

    def show_case(self, case: Case, probe: ProbeResult | None) -> None:
        """Plot the histogram and threshold of `case`, and the histogram of `probe` unless it is None."""
        pericardium_mask = case.segmentation.pericardium
        window = case.delineation.window
        denoising = case.delineation.denoising
        if (
            self._cached_mask is None
            or not pericardium_mask.is_equal_to(self._cached_mask)
            or denoising != self._denoising
        ):
            self._cached_mask = pericardium_mask
            self._denoising = denoising
            self._plot_counts("Pericardium", case.sample_pericardium_hu())
        self._plot_counts("Probe", probe.hu if probe else np.zeros(0))
        self.plot_series("Threshold", np.repeat([window.low, window.high], 2), np.array([0, 1.4, 1.4, 0]))

    def _plot_counts(self, name: str, hu: Array) -> None:
        """Plot the histogram of `hu` as the series `name`, normalized to the fat peak since muscle's is far higher."""
        counts = np.histogram(hu, BIN_EDGES_HU)[0]
        bin_centers_hu = BIN_EDGES_HU[1:] - 3.5
        self.plot_series(
            name, bin_centers_hu, counts / max(1, counts[bin_centers_hu <= -30].max()) if hu.size else counts - 1
        )
