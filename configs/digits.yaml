# The default: scikit-learn's 1,797 handwritten digits, in well under a minute.
dataset: digits
model: mlp
batch_size: 10
rounds: 30
target_accuracy: 90%
seeds: 0-4
