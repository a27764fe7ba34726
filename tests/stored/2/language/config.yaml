model:
  name: gpt2
  width: 4
  depth: 1
  heads: 1
  dropout: 0
data:
  name: text
  path: "../text.txt"
  val_fraction: 0.1
  context: 8
  batch_size: 3
  shuffle: true
  workers: 1
optimizer:
  name: adamw
  lr: 0.02
  weight_decay: 0.1
  decay_vectors: false
  beta1: 0.9
  beta2: 0.99
  eps: 1.0e-08
  shard: false
schedule:
  name: constant
  warmup_steps: 100
train:
  steps: 4
  accumulate: 1
  clip_norm: 1
  label_smoothing: 0
  seed: 0
  device: "cpu"
  precision: f32
  threads: 0
  log_every: 100
  eval_every: 500
  save_every: 500
