# Table 1 and Figure 4 of the paper. For one of its rows, add --scenario.
reproduces: table1
dataset: emnist
model: mlp
augment: false
rounds: 300
scenarios: [7+3, 5+5, 3+7, 3+7-identical]
per_scenario:
  7+3: {target_accuracy: 83%}
  5+5: {target_accuracy: 83%}
  3+7: {target_accuracy: 83%}
  3+7-identical: {target_accuracy: 79%}
