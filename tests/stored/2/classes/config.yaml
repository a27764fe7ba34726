model:
  name: mlp
  hidden: [4]
data:
  name: csv
  path: "../table.csv"
  target: "kind"
  drop: ["auto"]
  fill: "median"
  batch_size: 3
  shuffle: true
  workers: 0
optimizer:
  name: adamw
  lr: 0.02
  weight_decay: 1
  decay_vectors: true
  beta1: 0.9
  beta2: 0.999
  eps: 1.0e-08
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
