# An LSTM that predicts the next character.
_target_: byzlab.models.recurrent.CharLSTM
embedding: 8
hidden: 256
layers: 2
