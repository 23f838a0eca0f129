# Figures 1 and 2 of the paper: FedAvg and FedAdp with two-class clients, and FedAdp's
# weights over rounds. The paper doesn't give the CNN, the clients' size or the rounds.
reproduces: figures1-2
dataset: mnist
model: cnn2
examples_per_client: 600
rounds: 50
algorithms: [fedavg, fedadp]
scenarios: [10+0-two-class, 7+3-two-class, 5+5-two-class, 3+7-two-class, 3+7-identical]
target_accuracy: 95%
