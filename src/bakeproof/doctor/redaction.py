"""The last guard against printing a secret.

Endpoints lose their credentials when they are parsed. This catches a secret that was pasted
somewhere else, such as a token in place of a model's name.
"""

import re
from collections.abc import Iterator
from dataclasses import replace

from bakeproof.doctor.launch import Launch
from bakeproof.doctor.result import Result

HIDDEN = "***"
SECRET_NAME = re.compile(
    r"(?:^|[-_.])(?:token|secret|password|passwd|pass|(?:api|access|secret)[-_]?key)$", re.I
)
_SECRET_SHAPES = re.compile(r"(?<=://)\S+(?=@)|(?<=[?&])[\w-]+=[^\s&]+|\bhf_[A-Za-z0-9]{30,}")
# Hiding every "1" or "true" would ruin the answer, and give such a secret away.
_SHORTEST = 6


def _secrets(launch: Launch) -> Iterator[str]:
    yield from (value for name, value in launch.env.items() if SECRET_NAME.search(name))
    for name, uses in launch.flags.items():
        if SECRET_NAME.search(name):
            yield from (word for words in uses for word in words)


def redact(results: list[Result], launch: Launch) -> list[Result]:
    known = {secret.strip() for secret in _secrets(launch) if len(secret.strip()) >= _SHORTEST}
    longest_first = sorted(known, key=len, reverse=True)

    def clean(text: str) -> str:
        for secret in longest_first:
            text = text.replace(secret, HIDDEN)
        return _SECRET_SHAPES.sub(HIDDEN, text)

    return [
        replace(
            r,
            subject=clean(r.subject),
            message=clean(r.message),
            hint=clean(r.hint),
            source=clean(r.source),
        )
        for r in results
    ]
