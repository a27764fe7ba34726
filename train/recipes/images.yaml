# Classifies your images: give data.path, a folder with a folder for each class.
# With few images, add model.from=hf:timm/resnet18.a1_in1k, which fine-tunes a pretrained network.
# Photos gain from data.augment=flip,crop, unless left and right, or the very edge, matter.
model:     {name: resnet18, width: 16}
data:      {name: images, batch_size: 32, workers: 2}
optimizer: {name: adamw, weight_decay: 0.05, decay_vectors: false}
schedule:  {name: one-cycle}
train:     {epochs: 10, min_steps: 200, seed: 0, device: auto}
