"""A memory as every page shows it: with its kind, marks, cues and files."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence

from agent_memory.dashboard import markup, times
from agent_memory.dashboard.markup import Html, chip, link, memory_link, tag
from agent_memory.memory.context import Context
from agent_memory.memory.recall import stale
from agent_memory.memory.recall.hits import with_newer
from agent_memory.records import RULE_TAG, Memory
from agent_memory.schemas.memories import Hit
from agent_memory.store import Tx
from agent_memory.store.queries import documents, insights, memories

_PREVIEW_CHARS = 600
_FILES_SHOWN = 4
_BLANK_LINES = re.compile(r"\n\s*\n")
SIGNALS = {
    "vector": "How close its best passage or cue is to the query in meaning",
    "overall": "How much better or worse it matches as a whole",
    "tokens": "How closely each word of the query is matched in meaning",
    "words": "The query's exact words, of which rare ones count most",
    "identifier": "Identifiers and error names that match exactly",
    "files": "Paths and folders that it shares with the query",
    "age": "Recent reports of work gain, and old ones lose",
    "lasting": "It is a fact, a decision or a preference",
    "distinct": "How little it resembles the other candidates",
    "answer": "It follows a question like the query in its session",
    "lead_up": "What the two memories before it in its session match",
    "words_around": "The query's words in its neighbours in its session",
    "vector_around": "How close its neighbours in its session are in meaning",
    "subject": "The query names the label that it opens with",
    "date": "It is from the time that the query names",
    "tells_time": "The query asks for a time, and it gives one",
    "standing": "Its feedback, importance, pin and confirmations",
    "stale": "The code that it describes has changed",
    "linked": "It is linked to a better hit",
    "reranker": "The cross-encoder's score",
}


class Card(Hit):
    recall_when: tuple[str, ...] = ()

    @property
    def url(self) -> str:
        if self.document:
            return markup.url("documents", document=self.id, lines=self.lines)
        return markup.url("memory", id=self.id)

    @property
    def marks(self) -> list[str]:
        """Reasons why it may no longer be true."""
        marks = (self.state, self.outdated_by and "outdated", self.stale and "stale", self.undone and "undone")
        return [mark for mark in marks if mark]

    @property
    def what(self) -> str:
        return "rule" if self.is_rule else "insight" if self.derived else "document" if self.document else self.kind


def of_memories(ctx: Context, tx: Tx, found: Collection[Memory]) -> list[Card]:
    ids = [memory.id for memory in found]
    names, sources = documents.names(tx, ids), insights.source_ids(tx, ids)
    plain = [Card.of(one, document=names.get(one.id), sources=sources.get(one.id), **_lists(one)) for one in found]
    return stale.checked(ctx, tx, with_newer(tx, plain))


def by_ids(ctx: Context, ids: Collection[int]) -> dict[int, Card]:
    """In the order of the ids, without those that have been purged."""
    with ctx.read() as tx:
        found = memories.by_ids(tx, ids)
        return {card.id: card for card in of_memories(ctx, tx, [found[id_] for id_ in ids if id_ in found])}


def of_hits(tx: Tx, hits: Sequence[Hit]) -> list[Card]:
    """For a search's hits, which have their marks. An earlier text does not have today's cues and files."""
    owners = memories.by_ids(tx, {hit.id for hit in hits})
    current = {(one.id, one.occurred_at): _lists(one) for one in owners.values()}
    return [Card(**dict(hit) | current.get((hit.id, hit.occurred_at), {})) for hit in hits]


def show(cards: Iterable[Card], when_empty: str, *commands: str) -> None:
    if drawn := [draw(card) for card in cards]:
        markup.show(*drawn)
    else:
        markup.empty(when_empty, *commands)


def draw(card: Card, *labels: Html | None, body: Html | None = None, chars: int | None = _PREVIEW_CHARS) -> Html:
    """Shows the first `chars` of its text, or `body` instead."""
    title = tag("a", f"Memory {card.id}", href=card.url)
    when = tag("span", times.moment(card.occurred_at), class_="when")
    return tag(
        "article",
        tag("header", title, *labels, *_labels(card), when),
        body or excerpt(card, card.text, chars),
        *(tag("p", reason, class_="reason") for reason in (card.stale, card.undone) if reason),
        markup.aside("May be stale or undone: ", card.unchecked) if card.unchecked else None,
        markup.aside(card.summary) if card.summary else None,
        markup.aside("Recall when: ", "; ".join(card.recall_when)) if card.recall_when else None,
        _files(card.project, card.files or ()),
        tag("footer", *links) if (links := _links(card)) else None,
        _score_bars(card.signals) if card.signals else None,
        class_="inactive" if card.state or card.outdated_by or card.undone else "",
    )


def excerpt(card: Card, text: str, chars: int | None, style: str = "") -> Html:
    """Where it is cut, a link leads to the rest."""
    # In a preview, blank lines would take the room of words.
    text = _BLANK_LINES.sub("\n", text) if chars else text
    shown = text[:chars]
    rest = tag("span", "… ", tag("a", "Read all", href=card.url)) if card.partial or shown != text else None
    return tag("p", shown, rest, class_=f"text {style}")


def _files(project: str, paths: Sequence[str]) -> Html | None:
    if not paths:
        return None
    links = [link(path, "files", project=project, path=path) for path in paths]
    more = links[_FILES_SHOWN:]
    folded = tag("details", tag("summary", f"{len(more)} more"), *more) if more else None
    return tag("div", *links[:_FILES_SHOWN], folded, class_="files")


def _lists(memory: Memory) -> dict[str, tuple[str, ...]]:
    """What a hit leaves out or shortens."""
    return {"recall_when": memory.recall_when, "files": memory.files}


def _labels(card: Card) -> list[Html]:
    location = card.document and (f"{card.document}, lines {card.lines}" if card.lines else card.document)
    accents = [card.blame, card.edge, card.derived and card.what, card.pinned and "pinned", location]
    is_plain = card.kind == "general" and (card.derived or card.document)
    plain = [
        card.project,
        not is_plain and card.kind,
        card.trust == "user" and "trust: user",
        card.branch and f"branch {card.branch}",
        card.trust == "imported" and card.kind != "commit" and "imported",
    ]
    tags = (f"#{name}" for name in card.tags or () if not (card.is_rule and name == RULE_TAG))
    return [
        *(chip(text, "accent") for text in accents if text),
        *(chip(text) for text in (*plain, *tags) if text),
        *(chip(text, "bad") for text in card.marks),
    ]


def _links(card: Card) -> list[Html]:
    links = [memory_link(source, "From Memory") for source in card.sources or ()]
    later = {"Outdated by Memory": card.outdated_by, "Replaced by Memory": card.replaced_by}
    later["Followed by Memory"] = card.newer if card.newer != card.outdated_by else None
    return links + [memory_link(memory_id, label) for label, memory_id in later.items() if memory_id]


def _score_bars(signals: Mapping[str, float]) -> Html:
    largest = max(map(abs, signals.values())) or 1
    bars = (
        tag(
            "div",
            tag("span", name.replace("_", " ")),
            tag("b", f"{share:+.2f}"),
            tag("i", class_="against" if share < 0 else "", style=f"width:{100 * abs(share) / largest:.0f}%"),
            title=SIGNALS[name],
        )
        for name, share in sorted(signals.items(), key=lambda item: -abs(item[1]))
    )
    return tag("section", *bars, class_="shares")
