"""A Pygments lexer for .ks and .kso. Pygments finds it, as "ks", through an entry point."""

from __future__ import annotations

from pygments.lexer import RegexLexer, bygroups, words
from pygments.token import Comment, Keyword, Name, Number, Punctuation, String, Whitespace

from ksc.lang.names import Derivation

_LETTER = r'[^\s()\[\]";#]'
_END = rf"(?!{_LETTER})"
_DECLARATIONS = "def", "edef", "gdef", "rule", "assoc", "forall", "import"
_FORMS = "let", "if", "assert", "lam", "tuple"
_TYPES = "Float", "Integer", "Bool", "String", "Tuple", "Vec", "Tensor", "Lam", "LM", "$Bog"
_DERIVATIONS = [derivation.value for derivation in Derivation]


class KsLexer(RegexLexer):
    name = "ks"
    aliases = ["ks", "kso"]
    filenames = ["*.ks", "*.kso"]

    tokens = {
        "root": [
            (r"\s+", Whitespace),
            (r";.*", Comment.Single),
            (r"#\|", Comment.Multiline, "comment"),
            (r'"', String, "string"),
            (
                rf"(e?def)(\s+)({_LETTER}+)",
                bygroups(Keyword.Declaration, Whitespace, Name.Function),
            ),
            (words(_DECLARATIONS, suffix=_END), Keyword.Declaration),
            (words(_FORMS, prefix=r"(?<=\()", suffix=_END), Keyword),
            (words(_DERIVATIONS, prefix=r"(?<=\[)", suffix=_END), Name.Decorator),
            (words(_TYPES, suffix=_END), Keyword.Type),
            (words(("true", "false"), suffix=_END), Keyword.Constant),
            (rf"[-+]?(0[xX][0-9a-fA-F]+|0[oO][0-7]+|\d+){_END}", Number.Integer),
            (rf"([-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?|[-+]inf\.0|\+nan\.0){_END}", Number.Float),
            (rf"[()\[\]]|:{_END}", Punctuation),
            (rf"(?<=[(\[]){_LETTER}++(?!\s+:{_END})", Name.Function),
            (rf"{_LETTER}+", Name.Variable),
        ],
        "comment": [
            (r"#\|", Comment.Multiline, "#push"),
            (r"\|#", Comment.Multiline, "#pop"),
            (r"[^#|]+|[#|]", Comment.Multiline),
        ],
        "string": [
            (r'"', String, "#pop"),
            (r"\\(\s+\\|\^?.)", String.Escape),
            (r'[^"\\\n]+', String),
        ],
    }
