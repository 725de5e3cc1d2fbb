"""The command line: `attnlib audit MODEL`."""

import argparse
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path

from attnlib._audit.auditing import examine, require_extra
from attnlib._audit.outputs import check_paths, print_safely, stream_of, write_all
from attnlib._audit.report import as_csv, as_json, summary
from attnlib._audit.text import read_text
from attnlib._audit.tokens import DEFAULT_TOKENS, MOST_TOKENS, check_max_tokens

_PLOT_KINDS = ("png", "svg", "pdf")


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: _say(f"notice: {message}")
            _run(arguments)
    except (ValueError, OSError, ImportError) as error:
        _say(f"error: {error}")
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="attnlib")
    about = "Measure every attention head of a text model, and say what is wrong."
    commands = parser.add_subparsers(dest="command", required=True)
    add = commands.add_parser("audit", help=about, description=about).add_argument
    add("model", metavar="MODEL", help="a Hugging Face name, or a local folder")
    add("--text-file", type=Path, metavar="FILE", help="plain text (default: an English passage)")
    add("--encoding", metavar="NAME", help="that of the text file, such as gbk (default: guessed)")
    add(
        "--max-tokens",
        type=int,
        default=DEFAULT_TOKENS,
        metavar="N",
        help=f"cut the text to N tokens, at most {MOST_TOKENS}, or to the model's context "
        "(default: %(default)s)",
    )
    add("--csv", type=Path, metavar="OUT", help="write a row for each head; - is standard output")
    add(
        "--json",
        type=Path,
        nargs="?",
        const=Path("-"),
        metavar="OUT",
        help="write the findings and the heads (default: standard output)",
    )
    add("--plot", type=Path, metavar="OUT", help="write a map of the heads: .png, .svg or .pdf")
    return parser


def _run(arguments: argparse.Namespace) -> None:
    # What can be checked without the model is checked first, because loading it is slow.
    name, csv, json, plot = arguments.model, arguments.csv, arguments.json, arguments.plot
    check_max_tokens(arguments.max_tokens)
    text = read_text(arguments.text_file, arguments.encoding) if arguments.text_file else None
    if plot and _kind(plot) not in _PLOT_KINDS:
        raise ValueError(f"--plot must end in .png, .svg or .pdf, got {plot}")
    check_paths(arguments.text_file, [path for path in (csv, json, plot) if path])
    require_extra()
    _status(f"loading {name}")
    from attnlib._audit.loading import load

    result = examine(*load(name), text, _count_layers, arguments.max_tokens)
    contents = {}
    if csv:
        contents[csv] = as_csv(result).encode()
    if json:
        contents[json] = as_json(name, result).encode()
    if plot:
        from attnlib._audit.picture import as_picture

        contents[plot] = as_picture(result.heads, name, _kind(plot))
    _status("")
    write_all(contents)
    taken = any(stream_of(path) is sys.stdout for path in contents)
    print_safely(summary(name, result), sys.stderr if taken else sys.stdout)


def _kind(plot: Path) -> str:
    return plot.suffix[1:].lower()


def _count_layers(done: int, total: int) -> None:
    if sys.stderr.isatty():
        _status(f"layer {done} of {total}")
    else:
        _say(f"layer {done} of {total}")


def _status(line: str) -> None:
    """A line that the next one replaces. Only a terminal shows it."""
    if sys.stderr.isatty():
        print(f"\r\x1b[K{line}", end="", file=sys.stderr, flush=True)


def _say(message: str) -> None:
    _status("")
    print("attnlib:", *message.split(), file=sys.stderr)
