_target_: byzlab.models.text.TextLSTM
embedding: 32
hidden: 128
layers: 1
dropout: 0.0 # before the last layer
