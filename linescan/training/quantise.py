"""Write a verifier as ONNX, with its backbone in 8 bits."""

import contextlib
import io
import logging
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx
import torch
from onnxruntime import quantization
from torch import nn

from linescan.core.frame import Bytes
from linescan.inference.graph.write_chain import INPUT, OPSET, OUTPUT

BACKBONE = "/backbone/"  # How the exporter begins the names of that module's nodes.


class Samples(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, crops: Bytes) -> None:
        self._feeds = ({INPUT: np.ascontiguousarray(crop[None])} for crop in crops)

    def get_next(self) -> dict[str, Bytes] | None:
        return next(self._feeds, None)


def graph_of(network: nn.Module, crop: Bytes) -> onnx.ModelProto:
    """The float32 graph of a network that takes bytes, for any number of crops like this one."""
    file = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            network.cpu().eval(),
            (torch.tensor(crop[None]),),
            file,  # type: ignore[arg-type]
            input_names=[INPUT],
            output_names=[OUTPUT],
            dynamic_axes={INPUT: {0: "crops"}, OUTPUT: {0: "crops"}},
            opset_version=OPSET,
            dynamo=False,  # The newer exporter needs onnxscript, and a later operator set.
        )
    return onnx.load_from_string(file.getvalue())


def quantised(graph: onnx.ModelProto, samples: Bytes) -> onnx.ModelProto:
    """Round the backbone but for its first layer, which must tell close grey levels apart."""
    names = [node.name for node in graph.graph.node if node.name.startswith(BACKBONE)]
    with TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        source, target = Path(folder, "float32.onnx"), Path(folder, "int8.onnx")
        onnx.save(graph, source)
        logging.disable(logging.WARNING)  # It gives advice through the root logger.
        stack.callback(logging.disable, logging.NOTSET)
        quantization.quantize_static(
            source,
            target,
            Samples(samples),
            quant_format=quantization.QuantFormat.QDQ,
            nodes_to_quantize=names[1:],
            per_channel=True,
            activation_type=quantization.QuantType.QUInt8,
            weight_type=quantization.QuantType.QInt8,
            # Without VNNI two products are summed in 16 bits, which 7-bit weights cannot overflow.
            reduce_range=True,
            # A GPU runs the graph without the rounding, which would otherwise stand for ReLU.
            extra_options={"QDQKeepRemovableActivations": True},
        )
        return onnx.load(target)
