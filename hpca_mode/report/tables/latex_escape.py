"""Escape any text for LaTeX with pylatexenc, using only the commands that need no package."""

import re
import unicodedata
from functools import cache

from pylatexenc import latexencode

#: pylatexenc also uses commands from amssymb and other packages, and some from fonts that not every installation has.
#: Only the entries of its table that use nothing but the commands listed here are kept.
_CORE_COMMANDS = """
    ensuremath mathbf mathit not acute ddot b c d H r u v i j l L o O ae AE oe OE ss
    textbackslash textasciicircum textasciitilde textendash textemdash textellipsis textexclamdown textquestiondown
    textquoteleft textquoteright textquotedblleft textquotedblright
    alpha beta gamma delta epsilon varepsilon zeta eta theta vartheta iota kappa lambda mu nu xi pi varpi rho varrho
    sigma varsigma tau upsilon phi varphi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega
    pm mp cdot star circ bullet oplus ominus otimes odot oslash cup cap wedge vee
    leq geq neq ll gg approx sim simeq cong equiv propto prec succ perp top parallel mid Vert
    in notin ni subset supset subseteq supseteq forall exists
    leftrightarrow mapsto nearrow searrow Rightarrow Leftarrow Leftrightarrow
    sum prod int oint partial nabla infty angle cdots ell hbar aleph langle rangle lfloor rfloor lceil rceil
"""
#: The commands, in math mode, for common signs whose entries in pylatexenc's table are missing, unsuitable or not kept.
_EXTRA_MATH_SIGNS = {
    "|": "|",
    "°": r"^\circ",
    "×": r"\times",
    "÷": r"\div",
    "·": r"\cdot",
    "•": r"\bullet",
    "†": r"\dagger",
    "‡": r"\ddagger",
    "√": r"\surd",
    "′": r"^\prime",
    "¬": r"\neg",
    "→": r"\rightarrow",
    "←": r"\leftarrow",
    "↑": r"\uparrow",
    "↓": r"\downarrow",
    "⩽": r"\leq",
    "⩾": r"\geq",
    "≲": r"\stackrel{<}{\sim}",
    "≳": r"\stackrel{>}{\sim}",
    "∅": r"\emptyset",
    "∖": r"\setminus",
    "⟂": r"\perp",
    "⁄": "/",
    "Υ": r"\Upsilon",
}
#: The math accent for each combining mark, as in x̄ and θ̂.
_MATH_ACCENTS = {"\u0302": "hat", "\u0303": "tilde", "\u0304": "bar", "\u0307": "dot", "\u20d7": "vec"}


def escape_latex(text: str) -> str:
    """Return ASCII that LaTeX prints as the text, on one line. A character that LaTeX lacks becomes `[U+65E5]`."""
    escaped = _encode(" ".join(text.split()))
    # At the start of a row, a bracket or a star would be read as an argument of the `\\` before it.
    return f"{{{escaped}}}" if escaped.startswith(("[", "*")) else escaped


def _encode(text: str) -> str:
    return str(_make_encoder().unicode_to_latex(text))


@cache
def _make_encoder() -> latexencode.UnicodeToLatexEncoder:
    core_commands = set(_CORE_COMMANDS.split())
    replacements = {}
    for code_point, latex in latexencode.get_builtin_uni2latex_dict().items():
        if set(re.findall(r"\\([A-Za-z]+)", latex)) <= core_commands and not _lacks_math_mode(latex):
            replacements[code_point] = latex
    for sign, latex in _EXTRA_MATH_SIGNS.items():
        replacements[ord(sign)] = rf"\ensuremath{{{latex}}}"
    for code_point in (*range(0x20), 0x7F):  # ASCII's control characters, which TeX rejects.
        replacements[code_point] = " "

    accented_letter = re.compile(f"([A-Za-zα-ω])([{''.join(_MATH_ACCENTS)}])")
    rules = [
        latexencode.UnicodeToLatexConversionRule(latexencode.RULE_REGEX, [(accented_letter, _encode_accent)]),
        latexencode.UnicodeToLatexConversionRule(latexencode.RULE_DICT, replacements),
    ]
    return latexencode.UnicodeToLatexEncoder(
        conversion_rules=rules, unknown_char_policy=_encode_unknown_character, unknown_char_warning=False
    )


def _lacks_math_mode(latex: str) -> bool:
    """Return whether this is one of the few entries in which pylatexenc puts a math command outside math mode."""
    return latex.startswith((r"\acute", r"\varepsilon"))


def _encode_accent(match: re.Match[str]) -> str:
    letter, mark = match.groups()
    return rf"\ensuremath{{\{_MATH_ACCENTS[mark]}{{{_encode(letter)}}}}}"


def _encode_unknown_character(character: str) -> str:
    """Encode a character as its plain equivalent in Unicode, such as R for ℝ, or else by its code point."""
    plain = unicodedata.normalize("NFKC", character)
    if plain == character:
        return f"[U+{ord(character):04X}]"
    decomposition = unicodedata.decomposition(character)
    if decomposition.startswith("<sub>"):
        return rf"\textsubscript{{{_encode(plain)}}}"
    if decomposition.startswith("<super>"):
        return rf"\textsuperscript{{{_encode(plain)}}}"
    return _encode(plain)
