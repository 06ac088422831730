"""A table as LaTeX or as Markdown. Whatever its labels hold stays text."""

import re
import textwrap
import unicodedata

from .style import capitalised
from .table import BASELINE_MARK, CLEAR_MARK, Entry, Table

_SIGNATURE = "Written by decodelab"
_ROWS_A_FLOAT = 40
_CHARACTERS_A_LINE = 84  # Of the article class's text, in the table's font.
_CHARACTERS_A_COLUMN = 58  # A wider table spans both columns of a paper that has two.
# A table that is too wide shrinks if the document has graphicx, and else overhangs on both sides.
_PLACE_BOX = (
    r"\ifdefined\resizebox\ifdim\wd0>\linewidth\sbox0{\resizebox{\linewidth}{!}{\usebox0}}\fi\fi"
    "\n"
    r"\makebox[\linewidth]{\usebox0}"
)

_LATEX = {
    **{c: "\\" + c for c in "#$%&_{}"},
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r'\texttt{"}',
    # After the end of a row, LaTeX would take the first two for arguments. The rest form ligatures.
    **{c: f"{{{c}}}" for c in "[*`"},
    "…": r"\ldots{}",
    "–": "--",
    "“": "``",
    "”": "''",
    "ß": r"\ss{}",
    "ø": r"\o{}",
    BASELINE_MARK: r"$\dagger$",
}
_ACCENTS = dict(zip("\u0300\u0301\u0302\u0303\u0308\u030a\u030c\u0327", "`'^~\"rvc", strict=True))


def _latex_character(character: str) -> str:
    """Without packages, LaTeX has only ASCII and its accents. Any other shows as its number."""
    if character in _LATEX:
        return _LATEX[character]
    if character.isascii():
        return character
    parts = unicodedata.normalize("NFD", character)
    letter, accent = parts[0], parts[1:]
    if letter.isascii() and letter.isalpha() and accent in _ACCENTS:
        return f"\\{_ACCENTS[accent]}{{{letter}}}"
    return f"{{[}}U+{ord(character):04X}]"


def _latex_text(text: str) -> str:
    parts = re.split(r"(?<=[-'])(?=[-'])", text)  # Two dashes or quotes would join.
    return "{}".join("".join(map(_latex_character, part)) for part in parts)


def _latex_numbers(text: str) -> str:
    text = re.sub(r"e([+-])0*(\d+)", lambda e: rf"{{\cdot}}10^{{{e[1].strip('+')}{e[2]}}}", text)
    return "$" + text.replace(" n =", r"\; n =").replace("inf", r"\infty") + "$"


def _stacked(lines: list[str], side: str) -> str:
    if len(lines) == 1:
        return lines[0]
    return rf"\begin{{tabular}}[t]{{@{{}}{side}@{{}}}}" + r"\\".join(lines) + r"\end{tabular}"


def _latex_words(text: str, width: int, side: str) -> str:
    lines = textwrap.wrap(text, width, break_long_words=False) or [""]
    return _stacked([_latex_text(line) for line in lines], side)


def _latex_entry(entry: Entry, is_key: bool, stacks: bool) -> str:
    mark = {CLEAR_MARK: "$^{*}$", BASELINE_MARK: r"$^{\dagger}$", "": ""}[entry.mark]
    if is_key or entry.order is None:
        return _latex_words(entry.text, 18 if stacks else 28, "l") + mark
    mean = _latex_numbers(entry.text) + mark
    if not entry.ends:
        return mean
    ends = rf"{{\scriptsize {_latex_numbers(entry.ends)}}}"
    return _stacked([mean, ends], "c") if stacks else f"{mean} {ends}"


def _width(table: Table) -> float:
    """In characters, with each interval beside its mean."""
    return sum(
        max(10 * (i >= table.keys), *(len(e.text) + 0.75 * len(e.ends) for e in column)) + 2
        for i, column in enumerate(zip(*table.rows, strict=True))
    )


def latex(table: Table) -> str:
    """It needs no package, and looks better with booktabs and graphicx.

    A long table is several floats.
    """
    stacks = _width(table) > _CHARACTERS_A_LINE
    kind = "table*" if _width(table) > _CHARACTERS_A_COLUMN else "table"
    label = re.sub(r"[^A-Za-z0-9]+", "-", table.name)
    first_caption = (
        rf"\caption{{{_latex_text(f'{table.setting}. {table.caption}')}}}\label{{tab:{label}}}"
    )
    side = "c" if stacks else "l"
    sides = "l" * table.keys + side * (len(table.headings) - table.keys)
    headings = [
        _latex_words(capitalised(heading), 12, own)
        for heading, own in zip(table.headings, sides, strict=True)
    ]
    rows = [
        " & ".join(_latex_entry(e, i < table.keys, stacks) for i, e in enumerate(row)) + r" \\"
        for row in table.rows
    ]
    step = _ROWS_A_FLOAT * 3 // 5 if stacks else _ROWS_A_FLOAT
    floats = []
    for first in range(0, len(rows), step):
        lines = [
            rf"\begin{{{kind}}}[tp]",
            r"\centering\footnotesize\setlength{\tabcolsep}{3pt}\setlength{\belowcaptionskip}{6pt}",
            "".join(rf"\providecommand{{\{n}rule}}{{\hline}}" for n in ("top", "mid", "bottom")),
            first_caption if first == 0 else r"\caption{Continued.}",
            r"\begin{lrbox}{0}",
            rf"\begin{{tabular}}{{{sides}}}",
            r"\toprule",
            " & ".join(headings) + r" \\",
            r"\midrule",
            *rows[first : first + step],
            r"\bottomrule",
            r"\end{tabular}",
            r"\end{lrbox}",
            _PLACE_BOX,
            rf"\end{{{kind}}}",
        ]
        floats.append("\n".join(lines) + "\n")
    return f"% {_SIGNATURE}.\n" + "\\clearpage\n".join(floats)


def _markdown_text(text: str) -> str:
    """Besides markup, GitHub would make links of addresses, mentions and emoji codes."""
    return re.sub(r"[\\`*_\[\]<>|&$~#!:]|(?<=www)\.|@(?=[A-Za-z])", r"\\\g<0>", text)


def _markdown_entry(entry: Entry) -> str:
    return f"{_markdown_text(entry.text + entry.mark)} {entry.ends}".rstrip()


def markdown(table: Table) -> str:
    rows = [
        [_markdown_text(capitalised(heading)) for heading in table.headings],
        ["---"] * len(table.headings),
        *([_markdown_entry(entry) for entry in row] for row in table.rows),
    ]
    lines = "".join(f"| {' | '.join(row)} |\n" for row in rows)
    caption = table.caption.replace(CLEAR_MARK, "\\" + CLEAR_MARK)
    return f"<!-- {_SIGNATURE}. -->\n\n{lines}\n{_markdown_text(table.setting)}. {caption}\n"
