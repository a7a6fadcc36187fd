"""A small model with most kinds of layer."""

import torch
from torch import nn

import dlops.torch


class Model(nn.Module):
    def __init__(self, dropout=0.3):
        super().__init__()
        self.embedding = nn.Embedding(20, 16)
        self.bag = nn.EmbeddingBag(20, 16, mode="max")
        self.lstm = nn.LSTM(16, 16, 2, batch_first=True, dropout=dropout)
        self.dropout = nn.Dropout(dropout)
        self.decoder = nn.Linear(16, 20)
        self.decoder.weight = self.embedding.weight
        self.criterion = nn.CrossEntropyLoss()

    def forward(self, ids):
        y, _ = self.lstm(self.dropout(self.embedding(ids)))
        features = torch.cat([y, self.bag(ids).unsqueeze(1)], 1)[:, 1:]
        return self.criterion(self.decoder(self.dropout(features)).flatten(0, 1), ids.flatten())


def new_model(device="cpu", **options):
    return dlops.torch.convert(Model(**options).to(device), seed=1)


def new_ids(device="cpu", batch=4, seed=0):
    return torch.randint(20, (batch, 6), generator=torch.Generator().manual_seed(seed)).to(device)


def loss_and_gradients(model, compute):
    """From a fixed seed."""
    model.zero_grad()
    torch.manual_seed(7)
    loss = compute()
    loss.backward()
    return [loss.detach(), *(parameter.grad for parameter in model.parameters())]
