"""PyTorch's modules and functions on dlops's kernels. `convert(model)` is the one line."""

from . import distributed, init, optim
from ._audit import AuditError, AuditWarning, Finding, Findings, audit
from ._checksum import checksum
from ._clip import clip_grad_norm_
from ._convert import convert
from ._host import synchronize
from ._lstm_module import LSTM
from ._modules import (
    GELU,
    BCEWithLogitsLoss,
    CrossEntropyLoss,
    Dropout,
    Embedding,
    EmbeddingBag,
    Linear,
    LogSoftmax,
    MSELoss,
    NLLLoss,
    Sigmoid,
    Tanh,
)
from ._ops.activations import gelu, log_softmax, sigmoid, tanh
from ._ops.embedding import embedding, embedding_bag
from ._ops.losses import binary_cross_entropy_with_logits, cross_entropy, mse_loss, nll_loss
from ._ops.products import bmm, linear, matmul
from ._ops.random import dropout
from ._ops.sums import broadcast_to, mean, sum

__all__ = [
    "GELU",
    "LSTM",
    "AuditError",
    "AuditWarning",
    "BCEWithLogitsLoss",
    "CrossEntropyLoss",
    "Dropout",
    "Embedding",
    "EmbeddingBag",
    "Finding",
    "Findings",
    "Linear",
    "LogSoftmax",
    "MSELoss",
    "NLLLoss",
    "Sigmoid",
    "Tanh",
    "audit",
    "binary_cross_entropy_with_logits",
    "bmm",
    "broadcast_to",
    "checksum",
    "clip_grad_norm_",
    "convert",
    "cross_entropy",
    "distributed",
    "dropout",
    "embedding",
    "embedding_bag",
    "gelu",
    "init",
    "linear",
    "log_softmax",
    "matmul",
    "mean",
    "mse_loss",
    "nll_loss",
    "optim",
    "sigmoid",
    "sum",
    "synchronize",
    "tanh",
]

# Pickles then name the classes by their public path.
for _name in __all__:
    if isinstance(globals()[_name], type):
        globals()[_name].__module__ = __name__
