"""The four ranks of test_distributed.py. Rank 0 prints what all found, as JSON.

They are forked, so that PyTorch starts once. The argument is a file through which they meet.
"""

import json
import sys

import torch
import torch.distributed as dist
from models import new_ids, new_model
from torch import nn

import dlops.torch
from dlops.torch import checksum
from dlops.torch.distributed import ShardedBatch


class Uneven(nn.Module):
    """A sparse table, a layer that only one shard uses, and one that none does."""

    def __init__(self):
        super().__init__()
        self.model = new_model()
        self.table = nn.EmbeddingBag(50, 3, sparse=True)
        self.rare, self.unused = nn.Linear(3, 3), nn.Linear(3, 1)

    def forward(self, ids, shard):
        pooled = self.table(ids + shard)
        return self.model(ids) + dlops.torch.mean(self.rare(pooled) if shard == 5 else pooled)


def trained(group=None, rank=0):
    """Only the first rank's seeds may count."""
    model = dlops.torch.convert(Uneven(), seed=rank)
    sharded = ShardedBatch(model, 8, group)
    optimizer = dlops.torch.optim.Adagrad(model.parameters(), lr=0.1)
    torch.manual_seed(rank)
    for step in range(3):
        optimizer.zero_grad()
        ids = new_ids(batch=16, seed=step)
        loss = sharded.backward(lambda shard, ids=ids: model(sharded.cut(ids, shard), shard))
        assert model.table.weight.grad.is_sparse
        assert model.unused.weight.grad is None
        optimizer.step()
    return [checksum(model, optimizer), loss.item()]


def bytes_written_by(action):
    def sent():
        dist.barrier()
        with open("/proc/self/io") as counters:  # noqa: PTH123
            return int(dict(line.split() for line in counters)["wchar:"])

    before = sent()
    action()
    return sent() - before


def traffic_over_a_rings():
    model = dlops.torch.Linear(1000, 1000)
    sharded = ShardedBatch(model, 16)
    ranks = dist.get_world_size()
    ring = 2 * (ranks - 1) / ranks * 4 * sum(each.numel() for each in model.parameters())
    x = torch.ones(1000)
    return bytes_written_by(lambda: sharded.backward(lambda _: model(x).sum())) / ring


def error_under_ddp():
    model, ids = new_model(dropout=0.0), new_ids(batch=8)
    wanted = torch.autograd.grad(model(ids), list(model.parameters()))
    parallel = nn.parallel.DistributedDataParallel(model)
    parallel(ids.chunk(4)[dist.get_rank()]).backward()
    pairs = zip(model.parameters(), wanted, strict=True)
    return max((parameter.grad - gradient).abs().max().item() for parameter, gradient in pairs)


def run_rank(rank, meeting_file):
    dist.init_process_group("gloo", f"file://{meeting_file}", world_size=4, rank=rank)
    pair, _ = dist.new_subgroups(2)
    found = {
        "four": trained(rank=rank),
        "two": trained(pair, rank % 2),
        "traffic": traffic_over_a_rings(),
        "ddp": error_under_ddp(),
    }
    everyones = [None] * 4
    dist.all_gather_object(everyones, found)
    if rank == 0:
        print(json.dumps(everyones))
    dist.destroy_process_group()


if __name__ == "__main__":
    torch.multiprocessing.start_processes(run_rank, (sys.argv[1],), 4, start_method="fork")
