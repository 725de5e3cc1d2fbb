"""Sketch what the watched module returns, each time that it is called."""

import contextlib
import dataclasses
import threading
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch

from attnlib._watch.calls import Tensor
from attnlib._watch.isolation import apart, require_plain
from attnlib._watch.readings import REAL
from attnlib._watch.trace import Room, Trace, by_token, folded


class Returned:
    """The trace has an entry for each floating-point tensor, under its name and its width.

    The last number in a row says how real its token is.
    """

    def __init__(self, room: Room) -> None:
        self.trace, self.rounding, self._depth = Trace(room), 0.0, 0
        self.missed: set[str] = set()
        self._real: dict[object, Tensor] = {}

    def attended(self, tokens: Tensor) -> None:
        """A token is real if any layer says so. Otherwise one layer is enough to spoil its row."""
        if self._depth:
            both = torch.stack([new := tokens.cpu(), self._real.get(new.shape, new)])
            low, high = both.aminmax(dim=0)
            self._real[new.shape] = high.where(high == REAL, low)
        else:
            self.missed.add("what came of the attention that ran outside a call of the model")

    @contextlib.contextmanager
    def recording(self, model: Any, rounding: Callable[[], float]) -> Iterator[None]:
        """The model has a hook only while it runs, or a copy made in the block would keep it."""
        thread, hook = threading.get_ident(), contextlib.ExitStack()

        def before(module: Any, _inputs: Any) -> None:
            if module is model and threading.get_ident() == thread:
                if not self._depth:
                    hook.enter_context(model.register_forward_hook(after, always_call=True))
                self._depth += 1

        def after(_module: Any, _inputs: Any, result: Any) -> None:
            if threading.get_ident() == thread:
                self._depth -= 1
                if not self._depth:
                    hook.close()
                    self._add(result, rounding())

        if isinstance(model, torch.jit.ScriptModule):  # It takes no hook.
            model = None
        with hook, torch.nn.modules.module.register_module_forward_pre_hook(before):
            yield

    def _add(self, result: Any, rounding: float) -> None:
        masks, self._real = [*self._real.values()][::-1], {}
        with apart():
            # With as many tokens as examples, either axis could come first.
            masks = [x.maximum(x.T) if len(x) == len(x.T) else x for x in masks]
            for name, tensor in _tensors(result, "output"):
                try:
                    require_plain(tensor)
                    rows, tokens = by_token(torch.atleast_1d(tensor.detach()), masks)
                    sketch = torch.cat([folded(rows).cpu(), tokens[..., None]], -1)
                    self.trace.add((name, rows.shape[-1]), sketch, tokens >= 0)
                    self.rounding = max(self.rounding, rounding, torch.finfo(rows.dtype).eps)
                except Exception:  # A fault of ours must not become the model's.
                    self.missed.add(f"{name}, which could not be read")


def _tensors(value: Any, name: str) -> Iterator[tuple[str, Tensor]]:
    if dataclasses.is_dataclass(value) and not isinstance(value, Mapping):
        value = {part.name: getattr(value, part.name, None) for part in dataclasses.fields(value)}
    if isinstance(value, Mapping | tuple | list):
        for key, part in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _tensors(part, f"{name}[{key!r}]")
    elif isinstance(value, torch.Tensor) and value.is_floating_point() and value.numel():
        yield name, value
