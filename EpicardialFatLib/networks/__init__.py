"""The network architectures, the model directory, and inference with ONNX Runtime or torch."""

import os

# Unless this is set before it is imported, ONNX Runtime starts a telemetry uploader and creates a machine ID.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
