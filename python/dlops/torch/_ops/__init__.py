"""Each module registers a family of ops as `torch.ops.dlops.*`, and has their public functions."""
