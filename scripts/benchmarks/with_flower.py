"""FedAvg in Flower with PyTorch, one client a core."""

import functools
from typing import Any

import flwr
import numpy as np
import torch
import torch_work
import work
from torch.nn import functional

Weights = list[np.ndarray]
_model = functools.cache(torch_work.make_model)


def _load(weights: Weights) -> torch.nn.Module:
    with torch.no_grad():
        for parameter, values in zip(_model().parameters(), weights):
            parameter.copy_(torch.from_numpy(values))
    return _model()


def _weights() -> Weights:
    return [parameter.detach().numpy() for parameter in _model().parameters()]


class Client(flwr.client.NumPyClient):
    def __init__(self, number: int) -> None:
        self._number = number

    def fit(self, parameters: Weights, config: Any) -> tuple[Weights, int, dict]:
        torch.set_num_threads(1)
        model = _load(parameters).train()
        optimizer = torch.optim.SGD(model.parameters(), config["rate"])
        for x, y in torch_work.training_batches(self._number):
            optimizer.zero_grad()
            functional.cross_entropy(model(x), y).backward()
            optimizer.step()
        return _weights(), work.array("rows").shape[1], {}


class Strategy(flwr.server.strategy.FedAvg):
    def aggregate_fit(self, round_number: int, results: list, failures: list) -> Any:
        if failures:  # Flower would go on, and look fast.
            raise RuntimeError(failures[0])
        return super().aggregate_fit(round_number, results, failures)


def make_client(context: Any) -> flwr.client.Client:
    return Client(int(context.node_config["partition-id"])).to_client()


def evaluate(round_number: int, weights: Weights, config: Any) -> Any:
    if not round_number:
        return None
    model, (x, y) = _load(weights).eval(), torch_work.test_set()
    with torch.inference_mode():
        logits = torch.cat([*map(model, x.split(torch_work.evaluation_batch_size()))])
    loss = functional.cross_entropy(logits, y).item()
    work.end_round((logits.argmax(1) == y).float().mean().item())
    return loss, {}


def main() -> None:
    clients, (rounds, cohort) = len(work.array("rows")), work.array("cohorts").shape
    torch.set_num_threads(work.settings().cores)
    torch.manual_seed(0)
    strategy = Strategy(
        fraction_fit=cohort / clients,
        min_fit_clients=cohort,
        fraction_evaluate=0,
        evaluate_fn=evaluate,
        on_fit_config_fn=lambda number: {"rate": work.learning_rate(number)},
        initial_parameters=flwr.common.ndarrays_to_parameters(_weights()),
    )
    # The newer `run_simulation` polls for messages, and so is slower.
    flwr.simulation.start_simulation(
        client_fn=make_client,
        num_clients=clients,
        client_resources={"num_cpus": 1},
        config=flwr.server.ServerConfig(rounds),
        strategy=strategy,
        ray_init_args={
            "num_cpus": work.settings().cores,
            "include_dashboard": False,
            "_node_ip_address": "127.0.0.1",
        },
    )


if __name__ == "__main__":
    import with_flower  # By name, so that Ray's workers keep their model and data.

    with_flower.main()
