"""Plain text, divided by who speaks it."""

import re

from byzlab.data.headers import column_key
from byzlab.errors import InputError

_HEADING = re.compile(r"([^\n:]{1,40}):[ \t]*(?:\n|$)")


def by_speaker(source: object, text: str, speakers: bool | None) -> dict[str, str] | None:
    """Each speaker's speeches, one after another; None if the text has no speakers.

    A speech is a paragraph under a line such as `ROMEO:`. Any other continues the last speech.
    By default, a text has speakers if most of its paragraphs are speeches.
    """
    paragraphs = re.split(r"\n\s*\n", text.strip())
    headings = list(map(_HEADING.match, paragraphs))
    count = sum(map(bool, headings))
    if not (2 * count > len(paragraphs) if speakers is None else speakers):
        return None
    if not count:
        raise InputError(f"{source} has no paragraph that starts with a line such as 'ROMEO:'")
    speeches: dict[str, list[str]] = {}
    own: list[str] = []  # What comes before the first speaker, such as a title, is nobody's.
    for paragraph, heading in zip(paragraphs, headings, strict=True):
        if heading:
            own = speeches.setdefault(column_key(heading[1]), [])
        if said := paragraph[heading.end() if heading else 0 :]:
            own.append(said + "\n")
    return {name: "".join(said) for name, said in speeches.items() if said}
