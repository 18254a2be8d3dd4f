"""The first stages of timm's ResNet-18 as an ONNX graph, so that its weights run without torch."""

from pathlib import Path
from typing import Any

from onnx import NodeProto, TensorProto, helper, numpy_helper
from safetensors.numpy import load_file

STAGE_COUNT = 3  # The fourth stage encodes ImageNet classes instead of shapes.


def build_resnet_graph(weights_path: Path) -> bytes:
    """Return the serialized ONNX model of the first `STAGE_COUNT` stages, with the safetensors at `weights_path`."""
    weights = load_file(weights_path)
    nodes: list[NodeProto] = []

    def add_node(operation: str, *inputs: str, **attributes: Any) -> str:
        nodes.append(helper.make_node(operation, inputs, [output := f"step{len(nodes)}"], **attributes))
        return output

    def add_convolution(features: str, convolution: str, norm: str, stride: int = 1) -> str:
        padding = weights[f"{convolution}.weight"].shape[-1] // 2
        features = add_node("Conv", features, f"{convolution}.weight", strides=[stride] * 2, pads=[padding] * 4)
        tensor_names = ("weight", "bias", "running_mean", "running_var")
        return add_node("BatchNormalization", features, *(f"{norm}.{tensor_name}" for tensor_name in tensor_names))

    features = add_node("Relu", add_convolution("image", "conv1", "bn1", stride=2))
    features = add_node("MaxPool", features, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for block in (f"layer{stage + 1}.{block_index}" for stage in range(STAGE_COUNT) for block_index in range(2)):
        stride = 2 if f"{block}.downsample.0.weight" in weights else 1
        residual = add_node("Relu", add_convolution(features, f"{block}.conv1", f"{block}.bn1", stride))
        if stride == 2:
            features = add_convolution(features, f"{block}.downsample.0", f"{block}.downsample.1", stride)
        features = add_node(
            "Relu", add_node("Add", features, add_convolution(residual, f"{block}.conv2", f"{block}.bn2"))
        )
    used_names = {name for node in nodes for name in node.input}
    inputs, outputs = (
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, [None] * 4)] for name in ("image", features)
    )
    tensors = [numpy_helper.from_array(values, name) for name, values in weights.items() if name in used_names]
    graph = helper.make_graph(nodes, "resnet18", inputs, outputs, tensors)
    return bytes(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
    )
