"""Swaps a model's modules for dlops's."""

import warnings
from typing import Any, SupportsIndex, TypeVar

import torch
from torch import Tensor, nn
from torch.nn.modules.lazy import LazyModuleMixin
from torch.nn.utils import parametrize

from .._errors import InvalidArgumentError, UnsupportedError
from . import _modules
from ._lstm_module import LSTM
from ._ops.random import draw_key

Model = TypeVar("Model", bound=nn.Module)

_REPLACEMENTS: dict[type, type[nn.Module]] = {
    getattr(nn, ours.__name__): ours
    for ours in (
        _modules.BCEWithLogitsLoss,
        _modules.CrossEntropyLoss,
        _modules.Dropout,
        _modules.Embedding,
        _modules.EmbeddingBag,
        _modules.GELU,
        _modules.Linear,
        _modules.LogSoftmax,
        LSTM,
        _modules.MSELoss,
        _modules.NLLLoss,
        _modules.Sigmoid,
        _modules.Tanh,
    )
}
# Those, and the classes that have been made for their subclasses.
_converted = dict(_REPLACEMENTS)


def new_converted(original: type[nn.Module]) -> nn.Module:
    """Stored pickles name this function, so it must keep its name and module."""
    return object.__new__(_converted_class(original))


def _converted_class(original: type[nn.Module]) -> type[nn.Module]:
    if original in _converted:
        return _converted[original]
    stock = next((base for base in original.__mro__ if base in _REPLACEMENTS), None)
    if stock is None or issubclass(original, _REPLACEMENTS[stock]):
        return original

    def reduce(module: nn.Module, protocol: SupportsIndex) -> tuple[Any, ...]:
        return new_converted, (original,), *original.__reduce_ex__(module, protocol)[2:]

    # A subclass keeps its own methods, and its `super()` leads to dlops's.
    members = {"__module__": original.__module__, "__reduce_ex__": reduce}
    _converted[original] = type(original.__name__, (original, _REPLACEMENTS[stock]), members)
    return _converted[original]


def _swap_class(module: nn.Module) -> None:
    kind = type(module)
    if parametrize.is_parametrized(module):
        # Its class holds the properties, and PyTorch expects the plain class as the one base.
        plain = _converted_class(kind.__bases__[0])
        module.__class__ = type(kind.__name__, (plain,), dict(vars(kind)))
        return
    module.__class__ = _converted_class(kind)
    # For inference these two have a fused kernel, which would pass over their linear layers.
    if isinstance(module, nn.TransformerEncoder):
        module.use_nested_tensor = False
    if isinstance(module, nn.TransformerEncoderLayer):
        module.activation_relu_or_gelu = 0
    if isinstance(module, LazyModuleMixin) and module.cls_to_become is not None:
        module.cls_to_become = _converted_class(module.cls_to_become)


def _looks_drawn(parameter: Tensor) -> bool:
    if parameter.is_meta or parameter.numel() == 0:
        return False
    if parameter.numel() == 1:
        return parameter.item() not in (0, 1)
    return bool((parameter != parameter.flatten()[0]).any())


def _redraw(model: nn.Module, seed: int) -> None:
    generator = torch.Generator().manual_seed(seed)
    drawn = set()
    for module in model.modules():
        if not isinstance(module, _modules.Drawn):
            continue
        has_defaults = type(module).reset_parameters is _modules.Drawn.reset_parameters
        own = dict(module.named_parameters(recurse=False, remove_duplicate=False))
        for name, draw in module._default_draws().items():
            parameter = own.get(name) if has_defaults else None
            if parameter is not None and parameter.requires_grad and parameter not in drawn:
                draw(parameter, generator)
                drawn.add(parameter)
            else:
                draw_key(generator)  # so that the later weights do not depend on this one
    left = [
        name
        for name, parameter in model.named_parameters()
        if parameter.requires_grad and parameter not in drawn and _looks_drawn(parameter)
    ]
    if left:
        warnings.warn(
            f"convert(seed=...) has no default for {', '.join(left)}. To give them the same values "
            "everywhere, fill them with dlops.torch.init.",
            stacklevel=3,
        )


def convert(model: Model, *, seed: int | None = None) -> Model:
    """Turns each module that dlops has into dlops's, in place, and returns the model.

    Only the class changes, so parameters, tied weights, hooks and optimizers stay as they are.
    With `seed`, the converted modules' trainable weights are drawn again, with the default
    distributions and the same values on every machine. A tied weight goes by its first module.
    """
    if not isinstance(model, nn.Module):
        raise InvalidArgumentError(f"convert takes a torch.nn.Module, not {type(model).__name__}")
    if any(isinstance(module, torch.jit.ScriptModule) for module in model.modules()):
        raise UnsupportedError("convert cannot change a TorchScript module; give it the original")
    if seed is not None and any(map(nn.parameter.is_lazy, model.parameters())):
        raise InvalidArgumentError("convert(seed=...) needs the lazy modules to have run once")
    for module in model.modules():
        _swap_class(module)
    if seed is not None:
        _redraw(model, seed)
    return model
