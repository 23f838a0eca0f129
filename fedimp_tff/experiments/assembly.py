"""From settings to an algorithm, a Keras model and a process."""

import dataclasses
import inspect
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from fedimp_tff import aggregators, data, learning, names
from fedimp_tff.data import pipelines
from fedimp_tff.experiments.settings import AlgorithmSettings, Settings
from fedimp_tff.models import checks

_OPTIONS = [
    field.name
    for field in dataclasses.fields(AlgorithmSettings)
    if field.name not in ("algorithm", "parameters")
]


def accepted_arguments(settings: Settings) -> dict[str, Any]:
    """The arguments that the algorithm's function takes, with their defaults."""
    functions = map(names.load, names.algorithm_references(settings.algorithm))
    return {k: v for function in functions for k, v in _defaults(function).items()}


def fit_to_algorithm(settings: Settings) -> Settings:
    """`settings` with its algorithm's defaults, and with others' settings blank."""
    accepted = accepted_arguments(settings)
    options = dict.fromkeys(_OPTIONS)
    for name in accepted.keys() & options.keys():
        given, default = getattr(settings, name), accepted[name]
        if default is aggregators.impurity.entropy:
            default = "entropy"
        plain = isinstance(default, float | int | str)
        options[name] = default if given is None and plain else given
    parameters = tuple(pair for pair in settings.parameters if pair[0] in accepted)
    return settings.replace(parameters=parameters, **options)


def fit_to_clients(settings: Settings, sizes: np.ndarray) -> Settings:
    if settings.secure_aggregation and settings.max_examples is None:
        return settings.replace(max_examples=2 ** math.ceil(math.log2(sizes.max())))
    return settings


def user_code(settings: Settings) -> dict[str, str]:
    """A digest of each file of the user's own that the run calls."""
    return {name: names.source_digest(name) for name in _user_references(settings)}


def algorithm_arguments(
    settings: Settings, dataset: data.Dataset, sizes: np.ndarray
) -> dict[str, Any]:
    """What the algorithm's function takes, of the settings and of facts on the data."""
    offered = {name: getattr(settings, name) for name in _OPTIONS}
    offered |= dict(settings.parameters) | {"num_clients": len(sizes)}
    if settings.noise_multiplier is None:
        shares = dataset.class_counts / len(dataset.train.y)
        offered |= {"mean_examples": float(sizes.mean()), "class_shares": [*shares]}
    accepted = accepted_arguments(settings)
    return {k: v for k, v in offered.items() if k in accepted and v is not None}


def build_algorithm(
    settings: Settings, arguments: dict[str, Any]
) -> learning.Algorithm:
    if "impurity" in arguments:
        measure = names.load(names.IMPURITIES.resolve(arguments["impurity"]))
        arguments = {**arguments, "impurity": measure}
    references = names.algorithm_references(settings.algorithm)
    algorithm = sum((_call(r, arguments) for r in references), learning.Algorithm())
    if mean := _private_mean(settings):
        with names.blaming(*references):
            weighting = dataclasses.replace(algorithm.weighting, inner_factory=mean)
        algorithm = dataclasses.replace(algorithm, weighting=weighting)
        algorithm.check_fit_for_privacy(settings.algorithm)
    return algorithm


def build_model(settings: Settings, dataset: data.Dataset) -> tf.keras.Model:
    """A new model, whose first weights depend on the seed alone."""
    reference = names.MODELS.resolve(settings.model)
    function = names.load(reference)
    tf.keras.backend.reset_uids()
    tf.keras.utils.set_random_seed(settings.seed)
    with names.blaming(reference):
        model = function(dataset.input_shape, dataset.num_classes)
        if ":" in settings.model:
            checks.check_classifier(model, dataset.input_shape, dataset.num_classes)
    return model


def build_process(
    settings: Settings,
    algorithm: learning.Algorithm,
    model: tf.keras.Model,
    dataset: data.Dataset,
    *,
    on_gpu: bool,
) -> Any:
    class_weights = None
    if settings.balance_loss:
        counts = dataset.class_counts
        class_weights = counts.sum() / (
            np.count_nonzero(counts) * np.maximum(counts, 1)
        )
    with names.blaming(*_user_references(settings)):
        return learning.build_process(
            algorithm,
            lambda: model,
            pipelines.element_spec(dataset.train),
            learning_rate=settings.learning_rate,
            learning_rate_decay=settings.learning_rate_decay,
            epochs=settings.epochs,
            batch_size=settings.batch_size,
            preprocess=pipelines.Preprocessing(bool(settings.augment)),
            class_weights=class_weights,
            report_clients=not settings.hides_clients,
            jit_compile=on_gpu,
        )


def _user_references(settings: Settings) -> list[str]:
    references = [
        names.MODELS.resolve(settings.model),
        names.IMPURITIES.resolve(settings.impurity or "entropy"),
        *names.algorithm_references(settings.algorithm),
    ]
    return list(filter(names.is_users_own, references))


def _defaults(function: Callable[..., Any]) -> dict[str, Any]:
    parameters = inspect.signature(function).parameters
    return {name: parameter.default for name, parameter in parameters.items()}


def _call(reference: str, arguments: dict[str, Any]) -> learning.Algorithm:
    function = names.load(reference)
    with names.blaming(reference):
        taken = _defaults(function).keys() & arguments.keys()
        result = function(**{name: arguments[name] for name in taken})
        if isinstance(result, aggregators.Weighting):
            return learning.Algorithm(weighting=result)
        if not isinstance(result, learning.Algorithm):
            raise TypeError(f"expected an Algorithm or a Weighting, got {result!r}")
    return result


def _private_mean(settings: Settings) -> Any:
    if settings.noise_multiplier is not None:
        assert settings.max_examples
        return aggregators.PrivateMeanFactory(
            noise_multiplier=settings.noise_multiplier,
            clip_norm=settings.clip_norm,
            max_weight=settings.max_examples,
            secure=settings.secure_aggregation,
        )
    if settings.secure_aggregation:
        assert settings.max_examples
        return aggregators.SecureMeanFactory(
            max_weight=settings.max_examples, max_value=settings.max_update
        )
    return None
