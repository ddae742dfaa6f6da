"""Next-character prediction, with the sizes of LEAF's Shakespeare model as defaults."""

from torch import Tensor, nn

from byzlab.config.ranges import PositiveCount


class CharLSTM(nn.Module):
    """Takes `[batch, length]` character numbers, from the same alphabet as the classes."""

    def __init__(
        self,
        num_classes: int,
        embedding: PositiveCount = 8,
        hidden: PositiveCount = 256,
        layers: PositiveCount = 2,
    ) -> None:
        super().__init__()
        self.embedding = nn.Embedding(num_classes, embedding)
        self.lstm = nn.LSTM(embedding, hidden, layers, batch_first=True)
        self.output = nn.Linear(hidden, num_classes)

    def forward(self, characters: Tensor) -> Tensor:
        if characters.is_floating_point():
            raise TypeError("char_lstm reads text, such as dataset=shakespeare")
        states, _ = self.lstm(self.embedding(characters.long()))
        return self.output(states[:, -1])
