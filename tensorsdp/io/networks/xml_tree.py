"""XML as a small tree whose elements know their lines."""

from __future__ import annotations

import codecs
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from xml.parsers import expat

from tensorsdp.contraction.arrays import Floats
from tensorsdp.io.networks.limits import MAX_DEPTH, FormatError, too_deep
from tensorsdp.io.networks.numbers import parse_numbers
from tensorsdp.text import quote

# XMLBIF 0.2 has its declaration in capitals, and pasted text has space before it. XML allows neither.
_DECLARATION = re.compile(rb"\A(\xef\xbb\xbf|)(\s*+)(<\?xml\s[^<>]*+>)", re.IGNORECASE)


@dataclass(slots=True)
class Element:
    """An element. Its tag and its attributes' names are in lower case, and the tag has no prefix."""

    tag: str
    attributes: dict[str, str]
    line: int
    children: list[Element] = field(default_factory=list)
    pieces: list[str] = field(default_factory=list)

    @property
    def text(self) -> str:
        """Its own text, without the space around it."""
        return "".join(self.pieces).strip()

    def numbers(self) -> Floats:
        """Its text as a list of numbers."""
        return parse_numbers("".join(self.pieces), self.line)

    def all(self, *tags: str) -> list[Element]:
        """Its children with any of these tags."""
        return [child for child in self.children if child.tag in tags]

    def optional(self, tag: str) -> Element | None:
        """Its child with this tag, which may not be repeated."""
        found = self.all(tag)
        if len(found) > 1:
            raise FormatError(found[1].line, f"<{tag}> is repeated in <{self.tag}>")
        return found[0] if found else None

    def one(self, tag: str) -> Element:
        """Its one child with this tag."""
        found = self.optional(tag)
        if found is None:
            raise FormatError(self.line, f"<{self.tag}> has no <{tag}>")
        return found

    def attribute(self, name: str) -> str:
        """An attribute that it must have."""
        if name not in self.attributes:
            raise FormatError(self.line, f"<{self.tag}> has no attribute {quote(name)}")
        return self.attributes[name]


def parse_xml(data: bytes, root: str, keep: Callable[[Element, Element], bool]) -> Element:
    """The element `root`. As each other one opens, `keep(parent, element)` takes it, drops it or raises."""
    # An editor that adds a byte-order mark has recoded the file, and left its declaration as it was.
    parser = expat.ParserCreate("utf-8" if data.startswith(codecs.BOM_UTF8) else None)
    parser.buffer_text = True
    parser.specified_attributes = True
    document = Element("", {}, 1)
    open_elements: list[Element | None] = [document]

    def start(tag: str, attributes: dict[str, str]) -> None:
        parent = open_elements[-1]
        line = parser.CurrentLineNumber
        if len(open_elements) > MAX_DEPTH:
            raise too_deep(line)
        if parent is None:
            open_elements.append(None)
            return
        element = Element(tag.rpartition(":")[2].lower(), {k.lower(): v for k, v in attributes.items()}, line)
        if parent is document and element.tag != root:
            raise FormatError(line, f"expected the root element <{root}>, but found {quote(tag)}")
        kept = parent is document or keep(parent, element)
        if kept:
            parent.children.append(element)
        open_elements.append(element if kept else None)

    def text(piece: str) -> None:
        if (element := open_elements[-1]) is not None:
            element.pieces.append(piece)

    def entity(name: str, *_: object) -> None:
        raise FormatError(
            parser.CurrentLineNumber, f"the entity {quote(name)} is refused; write out its text"
        )

    parser.StartElementHandler = start
    parser.EndElementHandler = lambda _: open_elements.pop()
    parser.CharacterDataHandler = text
    parser.EntityDeclHandler = parser.SkippedEntityHandler = entity
    try:
        parser.Parse(_DECLARATION.sub(lambda found: found[1] + found[3].lower() + found[2], data, 1), True)
    except expat.ExpatError as error:
        problem = expat.ErrorString(error.code)
        if problem == expat.errors.XML_ERROR_INVALID_TOKEN:
            problem += "; look for a bare & or <, or text in another encoding than the file declares"
        raise FormatError(error.lineno, f"this is not valid XML: {problem}") from None
    except (LookupError, ValueError):
        raise FormatError(1, "the encoding that it declares cannot be read; save the file as UTF-8") from None
    return document.children[0]


def not_understood(parent: Element, element: Element) -> FormatError:
    """The refusal of an element that might bear on the numbers."""
    return FormatError(element.line, f"the element {quote(element.tag)} in <{parent.tag}> is not understood")
