"""Which of the numbers that are added to scores hide a key, in NumPy and PyTorch alike."""

from typing import Any

#: Whatever is added to a score hides its key if it is at least this low.
MASK_LEVEL = -9_000
_MILD_MASK, _MILD_BIAS = -80, -20


def hidden_by(added: Any) -> Any:
    """A bias fades gradually. So a mild value, like Swin's -100, is a mask if it stands apart."""
    fades = ((added > _MILD_MASK) & (added < _MILD_BIAS)).any()
    return added <= _MILD_MASK + fades * (MASK_LEVEL - _MILD_MASK)
