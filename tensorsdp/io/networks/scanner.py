"""The tokenizer that the text formats share."""

import re

from tensorsdp.contraction.arrays import Floats
from tensorsdp.io.networks.limits import MAX_DEPTH, FormatError, too_deep
from tensorsdp.io.networks.numbers import parse_count, parse_numbers
from tensorsdp.text import listing, quote

_BRACKETS = {"(": ")", "{": "}"}
_STRUCTURE = re.compile(r'[(){};="]')
_ESCAPE = re.compile(r"\\(.)")


class Syntax:
    """A format's comments, punctuation and strings.

    `comment` is "//", which brings `/* */` with it, or another mark that hides the rest of a line. Each of
    `marks` is a token by itself, and each of `blanks` counts as white space.
    """

    def __init__(self, comment: str, marks: str, blanks: str, *, multiline_strings: bool = False) -> None:
        self.marks = frozenset(marks)
        self.blanks = blanks
        plain = r'[^"\\]*+' if multiline_strings else r'[^"\\\n]*+'
        # An unclosed string or comment matches as far as it goes, so that no text is searched twice.
        open_string = rf'"{plain}(?:\\[\s\S]{plain})*+'
        self.string = re.compile(rf'{open_string}(")?')
        self.comment_marks = ("//", "/*") if comment == "//" else (comment,)
        block = r"|/\*[\s\S]*?(?:\*/|\Z)" if comment == "//" else ""
        self.string_or_comment = re.compile(rf'{open_string}"?|{comment}[^\n]*{block}')
        word = rf'[^\s"{re.escape(marks + blanks)}]+'
        self.token = re.compile(rf'[\s{re.escape(blanks)}]*+({word}|{open_string}"|[\s\S]?)')


class Scanner:
    """A cursor over a file's text. Tokens are plain strings: quoted ones keep their quotes, and "" ends."""

    def __init__(self, data: bytes, syntax: Syntax) -> None:
        self.syntax = syntax
        self.position = self.start = 0
        self.escapes = {'"': '"', "\\": "\\"}
        """What a character stands for after a backslash in a quoted name. Any other keeps its backslash."""
        self._counted = 0
        self._line = 1
        # Labels and comments often come in a legacy encoding. They are skipped, and such a name is refused.
        self.text = data.decode("utf-8-sig", "surrogateescape")
        if "\r" in self.text:
            self.text = self.text.replace("\r\n", "\n").replace("\r", "\n")
        if "\0" in self.text:
            self.start = self.text.index("\0")
            raise self.error("this is not UTF-8 text (it may be UTF-16 or binary); save the file as UTF-8")
        # A search for one character is far quicker than one for two, and most files have no comments.
        if any(mark[0] in self.text and mark in self.text for mark in syntax.comment_marks):
            self.text = syntax.string_or_comment.sub(self._without_comment, self.text)

    @property
    def line(self) -> int:
        """The line of the last token."""
        if self.start >= self._counted:
            self._line += self.text.count("\n", self._counted, self.start)
        else:
            self._line -= self.text.count("\n", self.start, self._counted)
        self._counted = self.start
        return self._line

    def error(self, message: str) -> FormatError:
        """An error at the last token."""
        return FormatError(self.line, message)

    def unexpected(self, token: str, wanted: str) -> FormatError:
        """An error at the last token, which is not what the format has here."""
        found = {"": "the end of the file", '"': "a quote that is never closed"}.get(token) or quote(token)
        return self.error(f"expected {wanted}, but found {found}")

    def next(self) -> str:
        """Take a token."""
        match = self.syntax.token.match(self.text, self.position)
        assert match is not None
        self.start, self.position = match.span(1)
        return match[1]

    def peek(self) -> str:
        """The next token, left in place. Errors now point at it."""
        token = self.next()
        self.position = self.start
        return token

    def accept(self, token: str) -> bool:
        """Take the next token if it is this one."""
        found = self.next() == token
        if not found:
            self.position = self.start
        return found

    def expect(self, *tokens: str) -> str:
        """Take a token, which must be one of these."""
        token = self.next()
        if token not in tokens:
            wanted = listing(filter(None, tokens)) if any(tokens) else "the end of the file"
            raise self.unexpected(token, f"one of {wanted}" if len(tokens) > 1 else wanted)
        return token

    def name(self, what: str = "a name") -> str:
        """Take a word, or a string without its quotes."""
        return self._name(self.next(), what)

    def names(self, close: str) -> list[str]:
        """Take names up to the token `close`, and that too."""
        found = []
        while (token := self.next()) != close:
            found.append(self._name(token, f"a name or '{close}'"))
        return found

    def count(self, what: str) -> int:
        """Take a whole number."""
        return parse_count(self.name(what), self.line, what)

    def family(self, *, optional_bar: bool = False) -> tuple[str, list[str]]:
        """Take `( child | parents )`."""
        self.expect("(")
        child = self.name("a variable's name")
        if optional_bar:
            self.accept("|")
        elif self.expect("|", ")") == ")":
            return child, []
        return child, self.names(")")

    def numbers(self, *, nested: bool = False) -> Floats:
        """Take numbers up to a semicolon, and that too."""
        self.peek()
        end = self.text.find(";", self.start)
        if end < 0:
            raise self.error("this list of numbers has no ';' before the end of the file")
        self.position = end + 1
        return parse_numbers(self.text[self.start : end], self.line, nested=nested)

    def skip(self, close: str) -> None:
        """Pass over strings and matched brackets up to `close`, which is ";" or "}", and over that too."""
        begun = self.start
        closers = [close]
        while closers:
            match = _STRUCTURE.search(self.text, self.position)
            if match is None:
                self.start = begun
                raise self.error(f"what starts here has no '{closers[-1]}' before the end of the file")
            self.start, self.position = match.span()
            mark = match[0]
            if mark == '"':
                self.position = self.start
                if self.next() == '"':
                    raise self.error("this quote is never closed")
            elif mark == closers[-1]:
                closers.pop()
            elif mark in _BRACKETS:
                closers.append(_BRACKETS[mark])
                if len(closers) > MAX_DEPTH:
                    raise too_deep(self.line)
            elif mark in ")}" or closers == [";"]:
                # An "=" here starts the next attribute, which a missing ";" must not hide.
                raise self.unexpected(mark, f"'{closers[-1]}'")

    def block(self) -> tuple[int, int]:
        """Pass over `{ }`, and give the span of its contents for a later visit."""
        self.expect("{")
        first = self.position
        end = self.text.find("}", first)
        if end >= 0 and self.text.find('"', first, end) < 0 and self.text.find("{", first, end) < 0:
            self.position = end + 1
        else:
            self.skip("}")
        return first, self.position - 1

    def _name(self, token: str, what: str) -> str:
        if token in ("", '"') or token in self.syntax.marks:
            raise self.unexpected(token, what)
        if token[0] != '"':
            return token
        return _ESCAPE.sub(lambda found: self.escapes.get(found[1], found[0]), token[1:-1])

    def _without_comment(self, match: re.Match[str]) -> str:
        found = match[0]
        if found[0] == '"':
            return found
        if found.startswith("/*") and not found[2:].endswith("*/"):
            self.start = match.start()
            raise self.error("this comment is never closed")
        return "\n" * found.count("\n") or " "
