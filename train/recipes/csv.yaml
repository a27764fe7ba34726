# A small perceptron for a table: give data.path=FILE and data.target=COLUMN.
model:     {name: mlp, hidden: [128, 128]}
data:      {name: csv, batch_size: 128, fill: median, drop: [auto], workers: 0}
optimizer: {name: adamw, lr: 3e-3, weight_decay: 1} # Strong, since a small table is seen very often.
schedule:  {name: one-cycle}
# Steps and not epochs, so that a table of any size takes about a second. Large ones gain from more.
train:     {steps: 1500, save_every: 500, seed: 0, device: auto}
