"""The text that an audit runs on."""

import math
import re
import unicodedata
import warnings
from importlib import resources
from pathlib import Path

MAX_CHARACTERS = 100_000
INSTALL = 'in a clone of the book\'s repository, run: pip install ".[audit]"'
_MAX_BYTES = 2**22  # Half of it holds MAX_CHARACTERS in any encoding, with any line ends.
# Offered every encoding that it knows, charset_normalizer misreads Windows-1252. It settles on a
# clean UTF-8 reading only once it has tried ASCII too.
_UNICODE = ["ascii", "utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32"]
_OLDER = ["cp1252", "cp1251", "cp932", "euc_jp", "iso2022_jp_ext", "gb18030", "big5", "cp949"]


def passage() -> str:
    return clean_text((resources.files("attnlib") / "data/passage.txt").read_text(encoding="utf-8"))


def clean_text(text: str) -> str:
    """Remove the differences that come from how a text was saved."""
    if not isinstance(text, str):
        raise TypeError(f"text must be a string, got {type(text).__name__}")
    text = re.sub("\r\r\n|\r\n|[\r\x85\u2028]", "\n", text.replace("\ufeff", ""))
    text = unicodedata.normalize("NFC", text.rstrip("\x1a").strip())
    if not text:
        raise ValueError("the text is empty")
    return text


def read_text(path: Path, encoding: str | None = None) -> str:
    if encoding:
        try:
            return clean_text(_start_of(path).decode(encoding))
        except (LookupError, UnicodeError) as error:
            raise ValueError(f"cannot read {path} as {encoding}: {error}") from None
    try:
        import charset_normalizer
    except ImportError:
        raise ModuleNotFoundError(f"--text-file needs charset_normalizer; {INSTALL}") from None
    # Code and formulas look messy to it, so no reading is ruled out for that.
    match = charset_normalizer.from_bytes(
        _start_of(path),
        cp_isolation=_UNICODE + _OLDER,
        threshold=math.inf,
        preemptive_behaviour=False,
    ).best()
    if match is None or re.search("[\x00-\x08]|\x1b[$]", text := str(match)):
        raise ValueError(
            f"{path} is not text that can be read; save it as UTF-8, or give --encoding"
        )
    if match.encoding != "utf_8" and not text.isascii() and not match.bom:
        words = f"names no encoding, and was read as {match.encoding}; --encoding can overrule that"
        warnings.warn(f"{path} {words}", stacklevel=2)
    return clean_text(text)


def _start_of(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(_MAX_BYTES)
    except OSError as error:
        raise ValueError(f"cannot read {path}: {error.strerror}") from None
    if len(content) < _MAX_BYTES:
        return content
    # Half a character would rule out the right encoding. Every encoding allows a cut after a space
    # at a multiple of four bytes. In a text without spaces, cut where UTF-8 allows it.
    ends = range(_MAX_BYTES // 2, _MAX_BYTES // 2 + 2**16, 4)
    end = max(ends, key=lambda i: (content[i - 1] in b"\0\n ", not 0x80 <= content[i] < 0xC0))
    return content[:end]
