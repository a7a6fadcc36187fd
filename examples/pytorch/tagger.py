"""A bidirectional LSTM that tags made-up sentences, as packed sequences."""

import common
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

import dlops.torch

WORDS = 60
TAGS = 6
LONGEST = 24
BATCH = 32
NO_TAG = -100


class Tagger(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embedding = nn.Embedding(WORDS, 32, padding_idx=0)
        self.lstm = nn.LSTM(32, 48, 2, batch_first=True, dropout=0.2, bidirectional=True)
        self.head = nn.Sequential(
            nn.Dropout(0.2), nn.Linear(96, 48), nn.Tanh(), nn.Linear(48, TAGS), nn.LogSoftmax(-1)
        )
        self.criterion = nn.NLLLoss(ignore_index=NO_TAG)

    def forward(self, words: Tensor, lengths: Tensor, tags: Tensor) -> Tensor:
        packed = pack_padded_sequence(
            self.embedding(words), lengths, batch_first=True, enforce_sorted=False
        )
        outputs, _ = pad_packed_sequence(self.lstm(packed)[0], True, total_length=words.shape[1])
        loss: Tensor = self.criterion(self.head(outputs).flatten(0, 1), tags.flatten())
        return loss


def made_up_batch(device: str) -> tuple[Tensor, Tensor, Tensor]:
    """A word's tag follows from the word before it and the one after it."""
    lengths = torch.randint(1, LONGEST + 1, (BATCH,))
    is_padding = torch.arange(LONGEST) >= lengths.unsqueeze(1)
    words = torch.randint(1, WORDS, (BATCH, LONGEST)).masked_fill(is_padding, 0)
    around = nn.functional.pad(words, (1, 1))
    tags = (around[:, :-2] % 2 * 3 + around[:, 2:] % 3).masked_fill(is_padding, NO_TAG)
    return words.to(device), lengths, tags.to(device)


def main() -> None:
    options = common.start(common.parser_for(__doc__))
    model = dlops.torch.convert(Tagger().to(options.device), seed=options.seed)
    optimizer = dlops.torch.optim.AdamW(model.parameters(), lr=0.01)
    torch.manual_seed(options.seed)

    def step(_: int) -> Tensor:
        optimizer.zero_grad()
        loss: Tensor = model(*made_up_batch(options.device))
        torch.autograd.backward(loss)
        dlops.torch.clip_grad_norm_(model.parameters(), 5.0)
        optimizer.step()
        return loss

    common.train(options, model, optimizer, step)


if __name__ == "__main__":
    main()
