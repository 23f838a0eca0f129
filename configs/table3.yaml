# Table 3 and Figure 6 of the paper. For one of its rows, add --scenario.
reproduces: table3
dataset: cifar10
model: cnn2
augment: true
rounds: 500
scenarios: [7+3, 5+5, 3+7, 3+7-identical]
per_scenario:
  7+3: {target_accuracy: 80%}
  5+5: {target_accuracy: 79%}
  3+7: {target_accuracy: 76%}
  3+7-identical: {target_accuracy: 72%}
