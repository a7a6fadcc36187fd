"""Each module registers a family of ops as `torch.ops.dlops.*`, and has their public functions.

Shapes are passed as `size=` or unpacked, since PyTorch parses a positional tuple more slowly.
"""
