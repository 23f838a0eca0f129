# Figure 8 of the paper: FedImp's temperature. The paper doesn't list its values.
reproduces: figure8
dataset: emnist
model: mlp
rounds: 100
scenario: 5+5
algorithms: [fedimp]
sweep:
  temperature: [0.1, 0.3, 0.7, 2]
per_scenario:
  5+5: {target_accuracy: 83%}
  3+7-identical: {target_accuracy: 79%}
