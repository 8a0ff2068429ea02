"""Opens an ONNX file and runs it, with ONNX Runtime or else with onnx's reference evaluator."""
# ruff: noqa: ANN401

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.inliner
from model_file import Array
from onnx import TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun

from exporter import ExportError, first_line

HALVES = (TensorProto.FLOAT16, TensorProto.BFLOAT16)
FLOATS = (*HALVES, TensorProto.FLOAT, TensorProto.DOUBLE)
Runner = Callable[[dict[str, Array]], Array]


def load(path: Path) -> onnx.ModelProto:
    try:
        model = onnx.load(path, format="protobuf", load_external_data=False)
    except OSError:
        raise
    except Exception as error:
        raise ExportError(f"this ONNX file is damaged or cut short: {first_line(error)}") from error
    if not model.graph.output or not model.opset_import:
        raise ExportError("this ONNX file is damaged or cut short: it has no outputs or no opset")
    try:
        onnx.load_external_data_for_model(model, str(path.parent))
    except Exception as error:
        raise ExportError(f"its weights are in another file: {first_line(error)}") from error
    if model.functions:
        model = onnx.inliner.inline_local_functions(model)
    # Half precision would round away the differences that the self-check looks for.
    _widen(model.graph, HALVES, TensorProto.FLOAT)
    return model


def values_of(tensor: TensorProto) -> Array:
    try:
        return numpy_helper.to_array(tensor)
    except Exception as error:
        raise ExportError(f"the tensor {tensor.name!r} is damaged: {first_line(error)}") from error


def inputs_of(graph: onnx.GraphProto) -> list[onnx.ValueInfoProto]:
    """Older exporters list the weights as inputs too."""
    weights = {tensor.name for tensor in graph.initializer}
    return [value for value in graph.input if value.name not in weights]


def _subgraphs(node: onnx.NodeProto) -> Iterator[onnx.GraphProto]:
    return (attribute.g for attribute in node.attribute if attribute.HasField("g"))


def _widen(graph: onnx.GraphProto, narrow: Sequence[int], wide: int) -> None:
    attributes = [(node.op_type, attribute) for node in graph.node for attribute in node.attribute]
    for tensor in [*graph.initializer, *(attribute.t for _, attribute in attributes)]:
        if tensor.data_type in narrow:
            values = values_of(tensor).astype(helper.tensor_dtype_to_np_dtype(wide))
            tensor.CopyFrom(numpy_helper.from_array(values, tensor.name))
    for op_type, attribute in attributes:
        if (op_type, attribute.name) == ("Cast", "to") and attribute.i in narrow:
            attribute.i = wide
    for value in [*graph.input, *graph.output, *graph.value_info]:
        if value.type.tensor_type.elem_type in narrow:
            value.type.tensor_type.elem_type = wide
    for node in graph.node:
        for subgraph in _subgraphs(node):
            _widen(subgraph, narrow, wide)


def _reads(node: onnx.NodeProto) -> set[str]:
    inner = [_reads(inside) for subgraph in _subgraphs(node) for inside in subgraph.node]
    return set(node.input).union(*inner)


def nodes_for(graph: onnx.GraphProto, outputs: Sequence[str]) -> list[onnx.NodeProto]:
    """The nodes that these outputs depend on, in order."""
    needed, nodes = set(outputs), []
    for node in reversed(graph.node):
        if needed.intersection(node.output):
            needed |= _reads(node) - {""}
            nodes.append(node)
    return nodes[::-1]


def evaluate(node: onnx.NodeProto, opsets: dict[str, int], inputs: dict[str, Array]) -> list[Array]:
    """One node's outputs, by the reference evaluator."""
    reads, writes = [
        [helper.make_empty_tensor_value_info(name) for name in side if name]
        for side in (inputs, node.output)
    ]
    graph = helper.make_graph([node], "node", reads, writes)
    evaluator = ReferenceEvaluator(graph, opsets=opsets)
    return [np.asarray(output) for output in evaluator.run(None, inputs)]


def runner(model: onnx.ModelProto, output: str, in_double: bool) -> tuple[str, Runner]:
    """What computes one tensor of the model, and its name."""
    part = onnx.ModelProto()
    part.CopyFrom(model)
    del part.graph.node[:], part.graph.output[:]
    part.graph.node.extend(nodes_for(model.graph, [output]))
    part.graph.output.append(onnx.ValueInfoProto(name=output))

    if not in_double and (runtime := _onnx_runtime(part)):
        return runtime
    name = f"the reference evaluator of onnx {onnx.__version__}"
    if in_double:
        _widen(part.graph, FLOATS, TensorProto.DOUBLE)
        name += " in float64"
    evaluator = ReferenceEvaluator(part, new_ops=[BatchNormalization, Scaler])

    def run(inputs: dict[str, Array]) -> Array:
        if in_double:
            inputs = {k: x.astype("f8") if x.dtype.kind == "f" else x for k, x in inputs.items()}
        (result,) = evaluator.run(None, inputs)
        return np.asarray(result)

    return name, run


def _onnx_runtime(model: onnx.ModelProto) -> tuple[str, Runner] | None:
    try:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4  # only fatal errors
        options.intra_op_num_threads = 1
        session = onnxruntime.InferenceSession(
            model.SerializeToString(), options, providers=["CPUExecutionProvider"]
        )
    except Exception:  # it is not installed, is older than the file, or lacks a float64 kernel
        return None
    return f"ONNX Runtime {onnxruntime.__version__}", lambda inputs: session.run(None, inputs)[0]


class BatchNormalization(OpRun):
    """The evaluator's own mixes the batch's statistics in before opset 14, even for inference."""

    op_domain = ""

    def _run(self, x: Array, *parameters: Array, **attributes: Any) -> tuple[Array]:
        names = ["x", "weight", "bias", "mean", "variance"]
        node = helper.make_node("BatchNormalization", names, ["y"], epsilon=attributes["epsilon"])
        return (evaluate(node, {"": 15}, dict(zip(names, [x, *parameters], strict=True)))[0],)


class Scaler(OpRun):
    """The evaluator's own cuts its results down to integers, if it is given integers."""

    op_domain = "ai.onnx.ml"

    def _run(self, x: Array, **_: Any) -> tuple[Array]:
        inputs = {self.onnx_node.input[0]: x if x.dtype.kind == "f" else x.astype(np.float32)}
        return (evaluate(self.onnx_node, {"": 15, "ai.onnx.ml": 1}, inputs)[0],)
