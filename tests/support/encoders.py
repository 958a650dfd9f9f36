"""Tiny ONNX networks with a speaker encoder's shape."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper


def weights(seed, filters=80):
    """Random filters across neighbouring frequencies, which hear pitch and formants."""
    rng, places = np.random.default_rng(seed), np.arange(filters)[:, None]
    bumps = np.exp(-(((places - rng.uniform(0, filters / 2, 96)) / 3) ** 2))
    waves = bumps * np.cos(places * rng.uniform(0.5, 3, 96) + rng.uniform(0, 7, 96))
    return (waves - waves.mean(axis=0)).astype(np.float32)


def by_hand(frames, seed=0):
    embedding = np.abs(frames @ weights(seed)).mean(axis=0)
    return embedding / np.linalg.norm(embedding)


def write_encoder(path, seed=0, shape=("N", "T", 80), pooled=True, entry="x", **metadata):
    nodes = [
        helper.make_node("MatMul", [entry, "weights"], ["mixed"]),
        helper.make_node("Abs", ["mixed"], ["sizes" if pooled else "embs"]),
        *[helper.make_node("ReduceMean", ["sizes"], ["embs"], axes=[1], keepdims=0)] * pooled,
    ]
    graph = helper.make_graph(
        nodes,
        "tiny",
        [helper.make_tensor_value_info(entry, TensorProto.FLOAT, shape)],
        [helper.make_tensor_value_info("embs", TensorProto.FLOAT, None)],
        [numpy_helper.from_array(weights(seed, shape[-1]), "weights")],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)
    helper.set_model_props(model, metadata)
    onnx.save(model, path)
    return path
