# Fine-tunes BERT on a CSV: give data.path=FILE data.text=COLUMN data.target=COLUMN.
model:     {from: "hf:google-bert/bert-base-uncased"}
data:      {name: csv, text: text, batch_size: 16}
optimizer: {name: adamw, decay_vectors: false}
schedule:  {name: linear}
train:     {epochs: 3, clip_norm: 1}
