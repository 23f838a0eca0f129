# Accuracy against ε, with 1,000 clients of 60 examples. Half of them are imbalanced.
dataset: mnist
model: mlp
scenario: 500+500
clients_per_round: 100
batch_size: 10
rounds: 50
algorithms: [fedavg, fedimp]
max_examples: 60
clip_norm: 0.2
sweep:
  noise_multiplier: [0.5, 1, 2]
