# A 784-512-512-10 perceptron on Fashion-MNIST.
model:     {name: mlp, hidden: [512, 512]}
data:      {name: fashion-mnist, batch_size: 64}
optimizer: {name: adamw, lr: 2e-3}
schedule:  {name: one-cycle}
train:     {epochs: 5, seed: 0, device: auto}
