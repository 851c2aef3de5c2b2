"""Equations laid out so that pdfLaTeX can set them, within the page."""

import re
import textwrap
import unicodedata

from vanishing._equations.text import latex_name

#: About how many characters of an equation fit into a line of an article.
_WIDTH = 60
#: Which letters can be set depends on the document's engine and fonts, so LaTeX decides.
_LETTER = (
    r"\providecommand{\vanishingletter}[2]{\ifdefined\Umathcode#1\else"
    "\n"
    r"  \ifcsname u8:\detokenize{#1}\endcsname#1\else#2\fi\fi}"
    "\n"
)
#: LaTeX knows these, but its default font encoding lacks them.
_NEED_T1 = re.compile("[«»\u2039\u203a\u201a„ÐðÞþĐđŊŋĄąĘęĮįŲųǪǫ\u02db]")
_SIGNS = {"∆": r"\Delta", "≤": r"\le", "≥": r"\ge", "\N{MINUS SIGN}": "-", "\u2032": "'"}
_SCRIPTS = {"<sub>": "_", "<super>": "^"}


def displayed(*lines: str) -> str:
    """An ``align*`` block of `lines`, each with its ``&``, or paragraphs if they would not fit."""
    if len(lines) <= 20 and all(_width(line) <= _WIDTH for line in lines):
        text = "\\begin{align*}\n" + " \\\\\n".join(lines) + "\n\\end{align*}\n"
    else:
        text = "\\begin{flushleft}\n" + "\n".join(map(_paragraph, lines)) + "\\end{flushleft}\n"
    text = re.sub(
        r"[^\0-\x7f]", lambda found: _settable(found[0]), unicodedata.normalize("NFC", text)
    )
    return _LETTER * (r"\vanishingletter{" in text) + text


def _width(line: str) -> int:
    return len(re.sub(r"[{}^_&]|\\[a-z]+|\\,", "", line))


def _paragraph(line: str) -> str:
    """In running text, TeX itself breaks an equation after a sign, and across pages."""
    line = re.sub(r"(?<!\\)&", "", line)
    line = re.sub(r"\\(cdot|pm) ", r"\\\1\\nobreak ", line)
    terms = re.split(r"(?= [-+] )", line)
    line = "".join(
        term.replace(r"\, ", r"\, \allowbreak ") if _width(term) > _WIDTH else term
        for term in terms
    )
    source = rf"\medskip\hangindent=2em $\displaystyle {line}$"
    return textwrap.fill(source, 100, break_long_words=False, break_on_hyphens=False) + "\n"


def _settable(letter: str) -> str:
    """A letter of a name that is not ASCII, for text mode."""
    plain = unicodedata.normalize("NFKC", letter)
    sign = _SIGNS.get(plain) or (
        plain if plain.isalnum() and plain.isascii() else latex_name(plain)
    )
    if r"\text" in sign:
        text = rf"\vanishingletter{{{letter}}}{{[U+{ord(letter):04X}]}}"
        return rf"{{\fontencoding{{T1}}\selectfont{text}}}" if _NEED_T1.match(letter) else text
    script = _SCRIPTS.get(unicodedata.decomposition(letter).partition(" ")[0], "")
    return rf"\ensuremath{{{{}}{script}{{{sign}}}}}"
