"""The only way that stored text reaches a page: escaped, and never through Markdown."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from html import escape
from typing import Literal

import streamlit as st

from agent_memory.schemas.memories import Hit

_PREVIEW_CHARS = 600
Tone = Literal["plain", "good", "bad", "accent"]


class Html(str):
    """Markup that is safe already. Every other string is escaped on its way in."""


def tag(name: str, *children: object, **attributes: str) -> Html:
    inner = "".join(child if isinstance(child, Html) else escape(str(child)) for child in children if child is not None)
    settings = "".join(f' {key.rstrip("_")}="{escape(value)}"' for key, value in attributes.items())
    return Html(f"<{name}{settings}>{inner}</{name}>")


def show(*parts: Html) -> None:
    st.html(tag("div", *parts, class_="am"))


def notice(text: str, tone: Tone = "plain") -> None:
    show(tag("div", text, class_=f"notice {tone}", role="status"))


def chip(text: str, tone: Tone = "plain") -> Html:
    return tag("span", text, class_=f"chip {tone}")


def memory_link(memory_id: int, label: str = "Memory") -> Html:
    return tag("a", f"{label} {memory_id}", href=f"memory?id={memory_id}")


def moment(value: datetime) -> str:
    return f"{value:%Y-%m-%d %H:%M} UTC"


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    body = (tag("tr", *(tag("td", f"{cell:,}" if isinstance(cell, int) else cell) for cell in row)) for row in rows)
    show(tag("table", tag("thead", tag("tr", *(tag("th", text) for text in headings))), tag("tbody", *body)))


def facts(named: Mapping[str, object]) -> Html:
    return tag("dl", *(tag("div", tag("dt", name), tag("dd", value)) for name, value in named.items() if value))


def cards(hits: Iterable[Hit], when_empty: str) -> None:
    if drawn := [card(hit) for hit in hits]:
        show(*drawn)
    else:
        notice(when_empty)


def card(hit: Hit, *, whole: bool = False) -> Html:
    text = hit.text if whole or len(hit.text) <= _PREVIEW_CHARS else f"{hit.text[:_PREVIEW_CHARS]}…"
    when = tag("span", moment(hit.occurred_at or hit.created_at), class_="when")
    return tag(
        "article",
        tag("header", memory_link(hit.id), *_labels(hit), when),
        tag("p", text, class_="text"),
        tag("p", hit.summary, class_="aside") if hit.summary else None,
        tag("footer", *links) if (links := _links(hit)) else None,
        _shares(hit.signals) if hit.signals else None,
    )


def _labels(hit: Hit) -> list[Html]:
    location = hit.document and (f"{hit.document}, lines {hit.lines}" if hit.lines else hit.document)
    accents = [hit.edge, hit.derived and "insight", hit.pinned and "pinned", location]
    plain = [hit.project, hit.kind != "general" and hit.kind, hit.trust != "agent" and f"trust: {hit.trust}"]
    return [
        *(chip(text, "accent") for text in accents if text),
        *(chip(text) for text in (*plain, *(f"#{name}" for name in hit.tags or ())) if text),
        *(
            chip(text, "bad")
            for text in (hit.state, hit.outdated_by and "outdated", hit.stale and f"stale: {hit.stale}")
            if text
        ),
    ]


def _links(hit: Hit) -> list[Html]:
    links = [memory_link(source, "From Memory") for source in hit.sources or ()]
    later = {"Outdated by Memory": hit.outdated_by, "Replaced by Memory": hit.replaced_by}
    later["Followed by Memory"] = hit.newer if hit.newer != hit.outdated_by else None
    return links + [memory_link(memory_id, label) for label, memory_id in later.items() if memory_id]


def _shares(signals: Mapping[str, float]) -> Html:
    largest = max(map(abs, signals.values())) or 1
    bars = (
        tag(
            "div",
            tag("span", name.replace("_", " ")),
            tag("b", f"{share:+.2f}"),
            tag("i", class_="against" if share < 0 else "", style=f"width:{100 * abs(share) / largest:.0f}%"),
        )
        for name, share in sorted(signals.items(), key=lambda item: -abs(item[1]))
        if round(share, 2)
    )
    return tag("section", *bars, class_="shares", title="What each signal adds to this hit's score")
