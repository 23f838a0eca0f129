# Table 4 and Figure 7 of the paper. For one of its rows, add --scenario.
reproduces: table4
dataset: cifar10
model: cnn4
augment: true
rounds: 1000
scenarios: [7+3, 5+5, 3+7, 3+7-identical]
per_scenario:
  7+3: {target_accuracy: 83%}
  5+5: {target_accuracy: 80%}
  3+7: {target_accuracy: 80%}
  3+7-identical: {target_accuracy: 72%}
