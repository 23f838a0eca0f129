import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.framework import kernels

from fedimp_tff import learning, models
from fedimp_tff.data import pipelines
from tests import toys


@pytest.mark.parametrize(
    ("build", "shape", "classes", "parameters"),
    [
        (models.mlp, (28, 28, 1), 47, 206_647),
        (models.cnn2, (28, 28, 1), 47, 601_007),
        (models.cnn2, (32, 32, 3), 10, 878_538),
        (models.cnn4, (32, 32, 3), 10, 952_234),
    ],
)
def test_sizes_and_first_weights(build, shape, classes, parameters):
    tf.keras.utils.set_random_seed(0)
    model = build(shape, classes)
    assert model.count_params() == parameters
    weights = model.get_weights()
    for kernel, bias in zip(weights[::2], weights[1::2]):
        bound = np.prod(kernel.shape[:-1]) ** -0.5
        assert 0.95 * bound < abs(kernel).max() <= bound
        assert 0.3 * bound < abs(bias).max() <= bound


def test_the_gpu_step_has_gpu_kernels_and_gives_the_same_under_xla(monkeypatch):
    tf.keras.utils.set_random_seed(0)
    model, rng = models.cnn4((16, 16, 3), 3), np.random.default_rng(0)
    for layer in model.layers:
        layer.rate = 1e-12  # XLA draws other random numbers, so let them not matter.
    clients = [
        (rng.integers(256, size=(6, 16, 16, 3), dtype="B"), np.int32([0, 1, 2] * 2))
    ]
    spec = toys.dataset(clients[0]).element_spec

    def build(augment, **options):
        preprocess = pipelines.Preprocessing(augment)
        with monkeypatch.context() as patch:
            patch.setattr(tf.config, "get_visible_devices", lambda kind: [kind])
            return learning.build_process(
                "fedimp",
                lambda: model,
                spec,
                batch_size=6,
                preprocess=preprocess,
                **options,
            )

    plain, compiled = (
        toys.train(build(False, jit_compile=j), [[0]], clients)[0]
        for j in (False, True)
    )
    np.testing.assert_allclose(
        toys.flat(compiled.model), toys.flat(plain.model), atol=1e-5
    )

    process = build(True, jit_compile=True)
    assert np.isfinite(toys.flat(toys.train(process, [[0]], clients)[0].model)).all()
    ops = {
        node.op
        for step in compiled_functions(process.next.to_building_block())
        for node in step.node_def
    }
    assert {"Conv2D", "Conv2DBackpropFilter", "ResourceApplyGradientDescent"} <= ops
    for op in ops:
        registered = kernels.get_registered_kernels_for_op(op).kernel
        devices = {kernel.device_type for kernel in registered}
        assert "XLA_GPU_JIT" in devices, op
        assert {"GPU", "DEFAULT"} & devices, op


def compiled_functions(block):
    if hasattr(block, "proto") and block.proto.HasField("tensorflow"):
        graph = tf.compat.v1.GraphDef()
        block.proto.tensorflow.graph_def.Unpack(graph)
        yield from (
            f
            for f in graph.library.function
            if "_XlaMustCompile" in f.attr and f.attr["_XlaMustCompile"].b
        )
    for child in block.children():
        yield from compiled_functions(child)
