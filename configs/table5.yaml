# Table 5 of the paper: bytes a round and to target. The savings that it quotes are those
# of Table 3's scenario 5+5, so this is that run, with its 79% target.
reproduces: table5
dataset: cifar10
model: cnn2
augment: true
rounds: 500
scenario: 5+5
algorithms: [fedavg, fedprox, fedimp]
target_accuracy: 79%
stop_at_target: true
