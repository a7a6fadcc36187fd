import json

import pytest
import ranks
import torch
from models import new_ids, new_model
from programs import output_of
from torch import nn
from torch.nn.utils.parametrizations import spectral_norm

import dlops.torch
from dlops.torch.distributed import ShardedBatch


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    meeting_file = tmp_path_factory.mktemp("ranks") / "store"
    # CUDA does not survive a fork.
    variables = {"CUDA_VISIBLE_DEVICES": "", "OMP_NUM_THREADS": "1"}
    return json.loads(output_of(ranks.__file__, meeting_file, **variables))


def test_any_number_of_ranks_gives_one_result(found):
    alone = ranks.trained()
    assert [(each["two"], each["four"]) for each in found] == [(alone, alone)] * 4


def test_a_rank_sends_about_as_much_as_in_a_ring(found):
    assert all(0.9 < each["traffic"] < 1.1 for each in found), found


def test_plain_ddp_gives_the_whole_batchs_gradient(found):
    assert all(each["ddp"] < 1e-6 for each in found)


@pytest.mark.parametrize("average", [False, True])
def test_shards_add_the_whole_batchs_gradient(device, average):
    model, ids = new_model(device, dropout=0.0), new_ids(device, batch=8)
    whole = model(ids)
    whole.backward()
    factor = 1 if average else 4
    wanted = [(1 + factor) * parameter.grad for parameter in model.parameters()]
    sharded = ShardedBatch(model, 4)
    loss = sharded.backward(lambda shard: model(sharded.cut(ids, shard)), average=average)
    torch.testing.assert_close(loss, factor * whole)
    torch.testing.assert_close([parameter.grad for parameter in model.parameters()], wanted)


def test_each_shard_and_step_has_its_own_masks():
    model, masks = dlops.torch.Linear(1, 64), set()

    def loss_of(_):
        dropped = dlops.torch.dropout(model(torch.ones(1)))
        masks.add(tuple(dropped.tolist()))
        return dropped.sum()

    sharded = ShardedBatch(model, 4)
    sharded.backward(loss_of)
    sharded.backward(loss_of)
    assert len(masks) == 8


def test_a_failed_shard_leaves_the_gradients():
    model = dlops.torch.Linear(1, 1)
    model.bias.grad = torch.tensor([5.0])
    with pytest.raises(ZeroDivisionError):
        ShardedBatch(model, 2).backward(
            lambda shard: model(torch.ones(1)).sum() * (1 / (1 - shard))
        )
    assert model.weight.grad is None
    assert model.bias.grad.tolist() == [5]


def one_step(model, x):
    ShardedBatch(model, 2).backward(lambda _: model(x).sum())
    return model.weight.grad


def test_what_does_not_change_is_taken():
    assert one_step(nn.BatchNorm1d(2).eval(), torch.ones(3, 2)).allclose(torch.tensor(3.0))
    padding_alone = dlops.torch.Embedding(2, 2, padding_idx=0, sparse=True)
    assert one_step(padding_alone, torch.tensor([0]))._nnz() == 0


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ShardedBatch(nn.Linear(1, 1), 3), "3 shards"),
        (lambda: ShardedBatch(nn.Linear(1, 1), 4).cut(torch.ones(6), 0), "batch of 6"),
        (lambda: one_step(dlops.torch.Embedding(2, 2, max_norm=1), torch.tensor(0)), "weight"),
        (lambda: one_step(nn.BatchNorm1d(2), torch.ones(3, 2)), "changed"),
        (lambda: one_step(spectral_norm(nn.Linear(2, 2)), torch.ones(2)), "changed"),
        (lambda: one_step(nn.Linear(2, 2), nn.Parameter(torch.ones(2))), "outside the model"),
    ],
)
def test_what_would_differ_by_rank_is_refused(call, message):
    with pytest.raises(dlops.Error, match=message):
        call()
