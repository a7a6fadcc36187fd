"""A word-level LSTM language model in plain PyTorch, converted to dlops with one line.

With --shards it also runs under torchrun, with the same checksum on any number of ranks.
"""

import argparse
import os
from pathlib import Path

import common
import torch
import torch.distributed as dist
from torch import Tensor, nn

import dlops.torch

State = tuple[Tensor, Tensor]

LEARNING_RATE = 20.0
MAX_NORM = 0.25


class WordModel(nn.Module):
    def __init__(self, vocabulary: int, hidden: int, dropout: float = 0.5) -> None:
        super().__init__()
        self.embedding = nn.Embedding(vocabulary, hidden)
        self.lstm = nn.LSTM(hidden, hidden, num_layers=2, dropout=dropout)
        self.dropout = nn.Dropout(dropout)
        self.decoder = nn.Linear(hidden, vocabulary)
        self.decoder.weight = self.embedding.weight
        self.criterion = nn.CrossEntropyLoss()

    def forward(self, words: Tensor, state: State | None) -> tuple[Tensor, State]:
        """The loss of predicting each word of [steps + 1, batch] from those before it."""
        outputs, (h, c) = self.lstm(self.dropout(self.embedding(words[:-1])), state)
        logits = self.decoder(self.dropout(outputs))
        return self.criterion(logits.flatten(0, 1), words[1:].flatten()), (h.detach(), c.detach())


def read_words(path: Path) -> tuple[Tensor, int]:
    """The ids of a text's words and line ends, and how many different ones there are."""
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except OSError as error:
        raise SystemExit(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise SystemExit(f"{path} is not UTF-8 text; unpack or convert it first") from None
    ids: dict[str, int] = {}
    words = [ids.setdefault(word, len(ids)) for line in lines for word in [*line.split(), "\n"]]
    return torch.tensor(words, dtype=torch.int64), len(ids)


def made_up_words(count: int, vocabulary: int) -> Tensor:
    """Runs of four consecutive ids, low ones more often. Integer draws are the same everywhere."""
    starts = torch.randint(vocabulary, (count,)) >> torch.randint(12, (count,))
    return (starts.unsqueeze(1) + torch.arange(4)).flatten()[:count] % vocabulary


def parse_options() -> argparse.Namespace:
    parser = common.parser_for(__doc__)
    parser.add_argument("--text", type=Path, help="a UTF-8 file; by default, made-up words")
    for flag, default, meaning in [
        ("--vocabulary", 33278, "the number of made-up words"),
        ("--hidden", 650, "the width of the embedding and of both layers"),
        ("--batch", 20, "sequences in the global batch"),
        ("--window", 35, "words of each sequence in a step"),
        ("--shards", None, "cut each batch into this many, and share them among the ranks"),
    ]:
        parser.add_argument(flag, type=common.positive, default=default, help=meaning)
    options = common.start(parser)
    if "RANK" in os.environ and options.shards is None:
        parser.error("under torchrun, give --shards")
    return options


def load_columns(options: argparse.Namespace) -> tuple[Tensor, int]:
    """The text as [length, batch], and the size of its vocabulary."""
    if options.text is None:
        words, vocabulary = made_up_words(1 << 20, options.vocabulary), options.vocabulary
    else:
        words, vocabulary = read_words(options.text)
    length = len(words) // options.batch
    if length <= options.window:
        needed = options.batch * (options.window + 1)
        raise SystemExit(f"the text has {len(words)} words, but one batch needs {needed}")
    return words[: length * options.batch].view(options.batch, length).T.contiguous(), vocabulary


def run(options: argparse.Namespace) -> None:
    columns, vocabulary = load_columns(options)
    columns = columns.to(options.device)
    windows = (len(columns) - 1) // options.window

    model = WordModel(vocabulary, options.hidden).to(options.device)
    dlops.torch.convert(model, seed=options.seed)
    # The default is too wide for a table that is the decoder too.
    dlops.torch.init.uniform_(model.embedding.weight, -0.1, 0.1, torch.manual_seed(options.seed))
    optimizer = dlops.torch.optim.SGD(model.parameters(), lr=LEARNING_RATE)
    sharded = None
    if options.shards is not None:
        sharded = dlops.torch.distributed.ShardedBatch(model, options.shards)
    states: dict[int, State] = {}

    def loss_of(words: Tensor, shard: int) -> Tensor:
        loss: Tensor
        loss, states[shard] = model(words, states.get(shard))
        return loss

    def step(index: int) -> Tensor:
        first = index % windows * options.window
        if first == 0:
            states.clear()
        words = columns[first : first + options.window + 1]
        optimizer.zero_grad()
        if sharded is None:
            loss = loss_of(words, 0)
            torch.autograd.backward(loss)
        else:
            loss = sharded.backward(lambda shard: loss_of(sharded.cut(words, shard, dim=1), shard))
        dlops.torch.clip_grad_norm_(model.parameters(), MAX_NORM)
        optimizer.step()
        return loss

    common.train(options, model, optimizer, step, prints=os.environ.get("RANK", "0") == "0")


def main() -> None:
    options = parse_options()
    if "RANK" in os.environ:
        if options.device == "cuda":
            torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
        dist.init_process_group("nccl" if options.device == "cuda" else "gloo")
    try:
        run(options)
    except dlops.Error as error:
        raise SystemExit(str(error)) from None
    finally:
        if dist.is_initialized():
            dist.destroy_process_group()


if __name__ == "__main__":
    main()
