"""FedImp from TFF's stock parts, for code that already uses `tff.learning`."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf
import tensorflow_federated as tff

from fedimp_tff import aggregators
from fedimp_tff.learning import batches


def with_label_histogram(
    client_work: tff.learning.templates.ClientWorkProcess,
    num_classes: int,
    *,
    labels_fn: Callable[[Any], tf.Tensor] | None = None,
) -> tff.learning.templates.ClientWorkProcess:
    """`client_work` with each client's label histogram as its `update_weight`.

    That is the weight that `EntropySoftmaxFactory` takes. It is all zero wherever the
    inner weight is 0, as it is after a non-finite update. It counts the dataset as it
    is given, so one that repeats its examples counts them each time, as FedAvg does.

    Args:
      client_work: Any client work whose client data is one dataset.
      num_classes: C, the number of classes of the whole task.
      labels_fn: Gives a batch's sparse or one-hot labels. By default they are the
        second of a pair, or the `y` of a dict or named tuple.
    """
    if num_classes < 2:
        raise ValueError(f"num_classes must be at least 2, got {num_classes}.")

    @tff.tensorflow.computation
    def histogram(dataset: tf.data.Dataset, inner_weight: tf.Tensor) -> tf.Tensor:
        # This also counts after training, so it can't take a seeded shuffle's turn.
        return tf.cond(
            inner_weight > 0,
            lambda: batches.histogram(dataset, num_classes, labels_fn),
            lambda: tf.zeros([num_classes]),
        )

    @tff.federated_computation(*client_work.next.type_signature.parameter)
    def next_fn(state: Any, weights: Any, client_data: Any) -> Any:
        output = client_work.next(state, weights, client_data)
        weight = tff.federated_map(
            histogram, (client_data, output.result.update_weight)
        )
        result = tff.federated_zip(
            tff.learning.templates.ClientResult(output.result.update, weight)
        )
        return tff.templates.MeasuredProcessOutput(
            output.state, result, output.measurements
        )

    return tff.learning.templates.ClientWorkProcess(
        client_work.initialize,
        next_fn,
        get_hparams_fn=client_work.get_hparams,
        set_hparams_fn=client_work.set_hparams,
    )


def build_weighted_fed_imp(
    model_fn: Any,
    client_optimizer_fn: tff.learning.optimizers.Optimizer,
    server_optimizer_fn: tff.learning.optimizers.Optimizer | None = None,
    *,
    num_classes: int,
    temperature: float = 0.7,
    impurity: aggregators.impurity.Impurity = aggregators.impurity.entropy,
    client_weighting: Any = tff.learning.ClientWeighting.NUM_EXAMPLES,
    model_distributor: tff.learning.templates.DistributionProcess | None = None,
    model_aggregator: tff.aggregators.WeightedAggregationFactory | None = None,
    metrics_aggregator: Any = None,
    loop_implementation: Any = tff.learning.LoopImplementation.DATASET_REDUCE,
) -> tff.learning.templates.LearningProcess:
    """`tff.learning.algorithms.build_weighted_fed_avg`, with FedImp's weights.

    It takes that function's arguments and has the same state and metrics. Like it, it
    leaves non-trainable weights as they are; `build_process` averages them.

    Args:
      model_fn: Returns a `VariableModel`, or is a `FunctionalModel`.
      client_optimizer_fn: The clients' optimizer.
      server_optimizer_fn: The server's optimizer; by default SGD at rate 1.
      num_classes: C, the number of classes of the whole task.
      temperature: τ.
      impurity: The measure S.
      client_weighting: `UNIFORM` leaves the client's size out of its weight.
      model_distributor: Sends the model to the clients; by default a broadcast.
      model_aggregator: Takes the mean with FedImp's weights; by default `MeanFactory`.
        An `EntropySoftmaxFactory` is used as it is, with its own temperature.
      metrics_aggregator: By default `sum_then_finalize`.
      loop_implementation: How a client goes through its dataset.
    """
    options = {
        "optimizer": client_optimizer_fn,
        "client_weighting": client_weighting,
        "metrics_aggregator": metrics_aggregator
        or tff.learning.metrics.sum_then_finalize,
        "loop_implementation": loop_implementation,
    }
    if callable(model_fn):
        work = tff.learning.templates.build_model_delta_client_work(model_fn, **options)
    else:
        work = tff.learning.templates.build_functional_model_delta_client_work(
            model=model_fn, **options
        )
    work = with_label_histogram(work, num_classes)

    @tff.tensorflow.computation
    def initial_weights() -> tff.learning.models.ModelWeights:
        if callable(model_fn):
            return tff.learning.models.ModelWeights.from_model(model_fn())
        parts = (tuple(map(tf.convert_to_tensor, p)) for p in model_fn.initial_weights)
        return tff.learning.models.ModelWeights(*parts)

    factory = model_aggregator
    if not isinstance(factory, aggregators.EntropySoftmaxFactory):
        uniform = client_weighting is tff.learning.ClientWeighting.UNIFORM
        factory = (_IgnoringSize if uniform else aggregators.EntropySoftmaxFactory)(
            temperature,
            impurity=impurity,
            inner_factory=model_aggregator or tff.aggregators.MeanFactory(),
        )
    weights_type = initial_weights.type_signature.result
    result_type = work.next.type_signature.result.result.member
    return tff.learning.templates.compose_learning_process(
        initial_weights,
        model_distributor
        or tff.learning.templates.build_broadcast_process(weights_type),
        work,
        factory.create(result_type.update, result_type.update_weight),
        tff.learning.templates.build_apply_optimizer_finalizer(
            server_optimizer_fn or tff.learning.optimizers.build_sgdm(1.0), weights_type
        ),
    )


class _IgnoringSize(aggregators.EntropySoftmaxFactory):
    def weight_of(self, histogram: tf.Tensor) -> tf.Tensor:
        shares = tf.math.divide_no_nan(histogram, tf.reduce_sum(histogram))
        return super().weight_of(shares)
