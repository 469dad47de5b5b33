"""Builds HTML. Every string is escaped, unless it is `Markup`."""

from collections.abc import Iterable
from html import escape


class Markup(str):
    pass


def tag(name: str, /, *children: object, **attributes: object) -> Markup:
    """`class_` gives `class`, and `text_anchor` gives `text-anchor`. None children are skipped."""
    named = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{escape(str(value))}"'
        for key, value in attributes.items()
    )
    inner = "".join(
        c if isinstance(c, Markup) else escape(str(c)) for c in children if c is not None
    )
    return Markup(f"<{name}{named}>" + ("" if name in ("img", "meta") else f"{inner}</{name}>"))


def table(header: Iterable[object], rows: Iterable[Iterable[object]]) -> Markup:
    def cell(value: object) -> Markup:
        return tag("td", f"{value:.4f}" if isinstance(value, float) else value)

    head = tag("tr", *(tag("th", name) for name in header))
    body = (tag("tr", *map(cell, row)) for row in rows)
    return tag("div", tag("table", head, *body), class_="scrolls")
