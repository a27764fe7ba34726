model:
  name: mlp
  hidden: [4]
data:
  name: csv
  path: "../table.csv"
  target: "price"
  drop: ["auto"]
  fill: "median"
  batch_size: 3
  shuffle: true
  workers: 0
optimizer:
  name: sgd
  lr: 0.02
  weight_decay: 0
  decay_vectors: true
  momentum: 0.9
  nesterov: false
  shard: false
schedule:
  name: constant
  warmup_steps: 0
train:
  steps: 4
  accumulate: 1
  label_smoothing: 0
  seed: 0
  device: "cpu"
  precision: f32
  threads: 0
  log_every: 100
  save_every: 500
