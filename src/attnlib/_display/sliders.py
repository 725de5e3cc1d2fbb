"""The markup of a slider: one frame is shown, and the input swaps in any of the others.

Jupyter strips scripts, styles and data attributes from a notebook that it does not trust. What is
left then is one picture, with its value, its sentence, and a note on how to wake the slider.
"""

import base64
import json
from html import escape
from typing import NamedTuple

from attnlib._display.labels import as_html

PHONE = "screen and (max-width: 640px)"

# Inline, because a notebook loads none of the site's scripts or styles.
_ON_INPUT = (
    "const box = this.closest('.attn-slider'), picture = box.querySelector('img');"
    "const frame = (this.frames ??= JSON.parse(this.dataset.frames))[this.value];"
    "picture.src = frame.src; picture.alt = frame.alt;"
    "if (frame.narrow) box.querySelector('source').srcset = frame.narrow;"
    "box.querySelector('.attn-sentence').innerHTML = frame.sentence;"
    "box.querySelector('.attn-value').textContent = frame.value;"
    "this.setAttribute('aria-valuetext', frame.value);"
    "this.defaultValue = this.value;"  # After Back, WebKit resets the input to this.
)
# Jupyter must leave the arrow keys to the slider, and still hear Ctrl+S.
_ON_KEY = "this.toggleAttribute('data-lm-suppress-shortcuts', !(event.ctrlKey || event.metaKey))"
# Only where the style sheet is stripped does the note show.
_WHILE_UNTRUSTED = (
    "<style>.attn-untrusted { display: none }</style>"
    '<i class="attn-untrusted">Jupyter keeps a slider still until you have run it yourself. '
    "Choose Run All Cells from the Run menu.</i>"
)


class Frame(NamedTuple):
    value: str
    sentence: str
    wide: bytes  # In WebP.
    narrow: bytes


def slider_html(frames: list[Frame], *, label: str, alt: str, first: int, width: int) -> str:
    stored = [
        {
            "value": frame.value,
            "sentence": as_html(frame.sentence),
            "alt": f"{alt} {frame.sentence}",
            "src": _address(frame.wide),
            **({} if frame.narrow is frame.wide else {"narrow": _address(frame.narrow)}),
        }
        for frame in frames
    ]
    shown = stored[first]
    narrow = f'<source media="{PHONE}" srcset="{shown["narrow"]}">' if "narrow" in shown else ""
    return (
        f'<div class="attn-slider" style="max-width:{width}px"><label style="display:block">'
        f'{as_html(label)}: <b class="attn-value">{escape(shown["value"])}</b>'
        f'<input type="range" min="0" max="{len(frames) - 1}" value="{first}" autocomplete="off" '
        f'aria-valuetext="{escape(shown["value"])}" onkeydown="{escape(_ON_KEY)}" '
        "data-lm-suppress-shortcuts "
        f'style="display:block;width:100%;height:2rem" oninput="{escape(_ON_INPUT)}" '
        f'data-frames="{escape(json.dumps(stored))}"></label>'
        f"{_WHILE_UNTRUSTED}"
        f'<picture>{narrow}<img class="drawn" alt="{escape(shown["alt"])}" '
        f'style="width:100%;margin:0" src="{shown["src"]}"></picture>'
        f'<p class="attn-sentence" aria-live="polite">{shown["sentence"]}</p></div>'
    )


def _address(webp: bytes) -> str:
    return f"data:image/webp;base64,{base64.b64encode(webp).decode()}"
