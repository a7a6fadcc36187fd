"""A click predictor on made-up data: bags of ids, their pairwise products, BCE and Adagrad."""

import common
import torch
from torch import Tensor, nn

import dlops.torch

FEATURES = 4
ROWS = 5000
WIDTH = 32
BATCH = 256

Bags = tuple[Tensor, Tensor]


class Recommender(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.tables = nn.ModuleList(
            nn.EmbeddingBag(ROWS, WIDTH, mode="mean", sparse=True) for _ in range(FEATURES)
        )
        pairs = FEATURES * (FEATURES - 1) // 2
        self.top = nn.Sequential(nn.Linear(WIDTH + pairs, 64), nn.ReLU(), nn.Linear(64, 1))
        self.criterion = nn.BCEWithLogitsLoss()

    def forward(self, features: list[Bags], clicks: Tensor) -> Tensor:
        pooled = [table(*bags) for table, bags in zip(self.tables, features, strict=True)]
        vectors = torch.stack(pooled, dim=1)
        # convert() swaps modules. A function has to be named, and the audit says which.
        products = dlops.torch.bmm(vectors, vectors.mT) * (1 / WIDTH)
        first, second = torch.triu_indices(FEATURES, FEATURES, 1, device=clicks.device)
        inputs = torch.cat([dlops.torch.mean(vectors, dim=1), products[:, first, second]], dim=1)
        loss: Tensor = self.criterion(self.top(inputs).squeeze(1), clicks)
        return loss


def made_up_batch(device: str) -> tuple[list[Bags], Tensor]:
    """Bags of up to 7 ids, low ones more often. Most ids of a sample with a click are odd."""
    clicks = torch.randint(2, (BATCH,))
    features = []
    for _ in range(FEATURES):
        sizes = torch.randint(8, (BATCH,))
        hints = clicks.repeat_interleave(sizes)
        halves = torch.randint_like(hints, ROWS // 2) >> torch.randint_like(hints, 8)
        ids = 2 * halves + (hints ^ (torch.randint_like(hints, 5) == 0))
        features.append((ids.to(device), (sizes.cumsum(0) - sizes).to(device)))
    return features, clicks.to(device, torch.float32)


def main() -> None:
    options = common.start(common.parser_for(__doc__))
    model = dlops.torch.convert(Recommender().to(options.device), seed=options.seed)
    optimizer = dlops.torch.optim.Adagrad(model.parameters(), lr=0.1)
    torch.manual_seed(options.seed)

    def step(_: int) -> Tensor:
        optimizer.zero_grad()
        loss: Tensor = model(*made_up_batch(options.device))
        torch.autograd.backward(loss)
        optimizer.step()
        return loss

    common.train(options, model, optimizer, step)


if __name__ == "__main__":
    main()
