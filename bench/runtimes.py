"""The plain module in other CPU runtimes, on one thread. Each takes padded ids and lengths, and gives logits."""

import sys
import warnings
from functools import partial

import numpy as np
import torch

from fenlei.model.network import pad


def export(network, folder):
    """Write float32.onnx, and two int8 forms: integer convolutions are quicker on some processors than on others."""
    from onnxruntime.quantization import QuantType, quantize_dynamic

    example = pad([np.full(length, 2, np.int32) for length in (40, 33)], torch.device("cpu"))
    axes = {"ids": {0: "articles", 1: "words"}, "lengths": {0: "articles"}}
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            network, example, folder / "float32.onnx", input_names=list(axes), dynamic_axes=axes, dynamo=False
        )
    quantise = partial(quantize_dynamic, folder / "float32.onnx")
    quantise(folder / "int8.onnx", op_types_to_quantize=["LSTM"])
    quantise(folder / "all-int8.onnx", op_types_to_quantize=["LSTM", "Conv"], weight_type=QuantType.QUInt8)


def onnx_runtime(path):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    return lambda ids, lengths: session.run(None, {"ids": np.asarray(ids), "lengths": np.asarray(lengths)})[0]


def openvino(path, precision):
    sys.modules["openvino_telemetry"] = None  # Or importing OpenVINO would report to its makers.
    from openvino import Core

    settings = {"INFERENCE_NUM_THREADS": 1, "INFERENCE_PRECISION_HINT": precision, "ENABLE_CPU_PINNING": False}
    model = Core().compile_model(path, "CPU", settings)
    return lambda ids, lengths: model([np.asarray(ids), np.asarray(lengths)])[0]


def loaders(folder):
    """For each runtime's name, a function that loads it from what `export` wrote."""
    kinds = ("float32", "int8", "all-int8")
    return {f"ONNX Runtime {kind}": partial(onnx_runtime, folder / f"{kind}.onnx") for kind in kinds} | {
        f"OpenVINO {precision}": partial(openvino, folder / "float32.onnx", precision) for precision in ("f32", "bf16")
    }
