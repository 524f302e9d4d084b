"""Makes other people's text safe to print. Apart from `text`, since install steps depend on it."""


def printable(text: str) -> str:
    """Escape control characters, so that a file name can't move the cursor or forge a line."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
