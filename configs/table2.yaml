# Table 2 and Figure 5 of the paper. For one of its rows, add --scenario.
reproduces: table2
dataset: emnist
model: cnn2
augment: false
rounds: 300
scenarios: [7+3, 5+5, 3+7, 3+7-identical]
per_scenario:
  7+3: {target_accuracy: 87%}
  5+5: {target_accuracy: 87%}
  3+7: {target_accuracy: 87%}
  3+7-identical: {target_accuracy: 83%}
