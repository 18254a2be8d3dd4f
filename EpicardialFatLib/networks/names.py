"""The names used in options and model directories. This module imports nothing, so the command starts quickly."""

COMPACT_NETWORK = "compact"
NETWORK_NAMES = (
    COMPACT_NETWORK,
    "unet",
    "attention-unet",
    "dau-net",
    "unet-plus-plus",
    "ag-dsv-unet",
    "ag-unet",
    "dsv-unet",
)
RECIPE_NAMES = ("fast", "low-dose-3d", "low-dose-2d", "ag-dsv")
LABEL_NAMES = ("pericardium", "fat")
DEVICES = ("auto", "cpu", "cuda", "mps")
# The last release for Intel Macs, the architecture that Slicer for macOS is built for.
MIN_ONNX_RUNTIME_VERSION = "1.23"
