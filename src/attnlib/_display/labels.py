"""How d_k and numbers are written, alike in tables, sliders and figures."""

import re
from html import escape

import numpy as np

# The symbol, perhaps after a factor as in 2d_k, but never part of a name such as fixed_key.
_D_K = re.compile(r"(?<!\w)(\d*)d_k\b", re.ASCII)


def as_html(text: str) -> str:
    """Escape, set the subscript in d_k, and let lines break at an underscore but not after ÷."""
    text = escape(text).replace("÷ ", '<span style="white-space:nowrap">÷ </span>')
    return _D_K.sub(r"\1d<sub>k</sub>", text).replace("_", "_<wbr>")


def as_mathtext(text: str) -> str:
    """Set d_k and √d_k as matplotlib's mathematics, unless the text has some of its own."""
    if "$" in text:
        return text
    return _D_K.sub(r"\1$d_k$", text).replace("√$d_k$", r"$\sqrt{d_k}$")


def unsigned_zeros(text: str) -> str:
    """Rounding a small negative number leaves "-0.00", which reads as a finding."""
    return re.sub(r"(?<![\w.)])-(0(?:\.0+)?)(?!\.?\d)", r"\1", text)


def plain_number(value: float) -> str:
    """Six digits or the whole part, with an exponent only where the zeros are too many to count."""
    if 1e5 <= abs(value) < 1e15:
        return f"{value:,.0f}"
    if 1e-9 <= abs(value) < 1e-4:
        return np.format_float_positional(value, precision=6, fractional=False, trim="-")
    return f"{value:,g}"
