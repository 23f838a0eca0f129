"""FedAvg in pfl-research with PyTorch. torchrun starts a process for each core."""

import dataclasses
import itertools
import os
from collections.abc import Iterator
from typing import Any

import torch
import torch_work
import work
from pfl.aggregate.simulate import SimulatedBackend
from pfl.algorithm import FederatedAveraging, NNAlgorithmParams
from pfl.callback.central_evaluation import CentralEvaluationCallback
from pfl.data import FederatedDataset
from pfl.data.dataset import Dataset
from pfl.hyperparam import HyperParam, NNEvalHyperParams, NNTrainHyperParams
from pfl.metrics import Weighted
from pfl.model.pytorch import PyTorchModel
from torch.nn import functional


class Model(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layers = torch_work.make_model()

    def loss(self, x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        if not self.training:
            self.train()
        return functional.cross_entropy(self.layers(x), y)

    @torch.inference_mode()
    def metrics(self, x: torch.Tensor, y: torch.Tensor) -> dict[str, Weighted]:
        logits = self.eval().layers(x)
        loss = functional.cross_entropy(logits, y, reduction="sum").item()
        right = (logits.argmax(1) == y).sum().item()
        return {"loss": Weighted(loss, len(y)), "accuracy": Weighted(right, len(y))}


class ClientData(Dataset):
    def __init__(self, client: int) -> None:
        super().__init__((work.array("rows")[client],), str(client))

    def iter(self, batch_size: int | None) -> Iterator[torch_work.Batch]:
        return torch_work.training_batches(int(self.user_id))


class Rate(HyperParam):
    round_number = 1

    def value(self) -> float:
        return work.learning_rate(self.round_number)


class Evaluation(CentralEvaluationCallback):
    """After every round and not before the first, as in the other simulators."""

    def after_central_iteration(self, *arguments: Any, central_iteration: int) -> Any:
        stop, metrics = super().after_central_iteration(
            *arguments, central_iteration=central_iteration + 1
        )
        Rate.round_number += 1
        if os.environ["RANK"] == "0":
            accuracy = next(v for k, v in metrics if "accuracy" in str(k))
            work.end_round(accuracy.overall_value)
        torch.distributed.barrier()  # The others wait for the next turn too.
        return stop, metrics

    def on_train_begin(self, **options: Any) -> Any:
        return super(CentralEvaluationCallback, self).on_train_begin(**options)


class TrainingOnly(FederatedAveraging):
    """Without the first round's evaluation at the clients, which no other peer does."""

    def get_next_central_contexts(self, *arguments: Any, **options: Any) -> Any:
        contexts, *rest = super().get_next_central_contexts(*arguments, **options)
        if contexts:
            contexts = [dataclasses.replace(c, do_evaluation=False) for c in contexts]
        return contexts, *rest


def main() -> None:
    torch.set_num_threads(1)
    torch.manual_seed(0)
    rounds, cohort = work.array("cohorts").shape
    order = itertools.cycle(work.array("cohorts").ravel().tolist())
    clients = FederatedDataset(ClientData, lambda: next(order))
    model = Model()
    evaluation = NNEvalHyperParams(local_batch_size=torch_work.evaluation_batch_size())
    TrainingOnly().run(
        NNAlgorithmParams(
            central_num_iterations=rounds,
            evaluation_frequency=rounds + 1,
            train_cohort_size=cohort,
            val_cohort_size=None,
        ),
        SimulatedBackend(clients, None),
        PyTorchModel(model, torch.optim.SGD, torch.optim.SGD(model.parameters(), 1.0)),
        NNTrainHyperParams(
            local_num_epochs=1,
            local_learning_rate=Rate(),
            local_batch_size=work.settings().batch_size,
        ),
        evaluation,
        [Evaluation(Dataset(torch_work.test_set()), evaluation)],
    )


if __name__ == "__main__":
    main()
