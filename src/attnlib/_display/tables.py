"""A table that reads well in a terminal and in a notebook."""

from collections.abc import Iterable, Sequence

from attnlib._core.diagnosis import Diagnosis, as_lines
from attnlib._core.text_grid import text_grid
from attnlib._display.labels import as_html, unsigned_zeros
from attnlib._display.refusal import require_accepted_parameters


class Table:
    """Rows of text under a header. The first column labels the rows."""

    def __init__(self, header: Sequence[object], rows: Iterable[Sequence[object]]) -> None:
        require_accepted_parameters()
        self._lines = [[unsigned_zeros(str(cell)) for cell in row] for row in (header, *rows)]
        if len(lengths := {len(line) for line in self._lines}) > 1:
            raise ValueError(f"every row needs {len(header)} cells, got rows of {sorted(lengths)}")

    def __repr__(self) -> str:
        return text_grid(self._lines)

    def _repr_html_(self) -> str:
        return _html_grid([[as_html(cell) for cell in line] for line in self._lines])


def diagnosis_as_html(diagnosis: Diagnosis) -> str:
    header, *rows = as_lines(diagnosis)
    return Table(header, rows)._repr_html_()


def _html_grid(lines: list[list[str]]) -> str:
    """The first column labels the rows. The cells are HTML already."""
    header, *rows = lines
    head = "".join(f'<th scope="col">{cell}</th>' for cell in header)
    body = "".join(
        f'<tr><th scope="row">{label}</th>{"".join(f"<td>{cell}</td>" for cell in cells)}</tr>'
        for label, *cells in rows
    )
    return (
        '<div class="attn-table" style="overflow-x:auto" tabindex="0">'
        f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table></div>"
    )
