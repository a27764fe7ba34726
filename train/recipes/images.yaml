# Classifies your images: give data.path, a folder with a folder for each class.
# With few images, add model.from=hf:timm/resnet18.a1_in1k, which fine-tunes a pretrained network.
# A pretrained ViT needs a far lower rate, such as optimizer.lr=5e-5.
# Leave out flip where left and right matter, as with digits and letters.
model:     {name: resnet18, width: 16}
data:      {name: images, batch_size: 32, augment: [flip, crop], workers: 2}
optimizer: {name: adamw, lr: 3e-3, weight_decay: 0.05, decay_vectors: false}
schedule:  {name: one-cycle}
train:     {epochs: 10, seed: 0, device: auto}
