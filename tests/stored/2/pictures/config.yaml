model:
  name: sequential
  layers: ["conv2d 2 3", "batch_norm", "relu", "dropout 0.2", "flatten", "linear"]
data:
  name: images
  path: "../images"
  val_fraction: 0.2
  image_size: [4, 4]
  normalize: true
  batch_size: 3
  shuffle: true
  workers: 2
optimizer:
  name: sgd
  lr: 0.02
  weight_decay: 0
  decay_vectors: false
  momentum: 0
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
