"""What the watcher is asked to do, and what it saw. Both cross a process boundary as JSON."""

import json
from dataclasses import dataclass, field

from bakeproof.run.observation import Event, Observation

TASK_FILE, RECORD_FILE = "task.json", "record.json"


@dataclass(frozen=True)
class Task:
    argv: list[str]
    timeout: float
    device_names: list[str]
    url: str = ""  # with none, whatever it listens on gets a request
    request: str = ""
    is_left_alone: bool = False  # it gets no request, and as long as it would have had to answer


@dataclass
class Record:
    seen: Observation
    listens: bool = False
    # Each request's path, and its HTTP status: 0 if no HTTP reply came.
    replies: list[tuple[str, int]] = field(default_factory=list)
    events_before_requests: int = 0
    events_before_last_request: int = 0
    # As the kernel counts them before the first request, so native code is seen too.
    unroutable_connections: int = 0
    refused_connections: int = 0
    # The requests to the routes that it lists, made after all the above was noted. Each is its
    # method and path, its HTTP status, and the exception that failed it, if one was seen.
    routes: list[tuple[str, int, str]] = field(default_factory=list)
    untried_routes: int = 0


def parse_record(text: str) -> Record:
    fields = json.loads(text)
    seen = fields.pop("seen")
    events = tuple(Event(*event) for event in seen.pop("events"))
    return Record(Observation(**seen, events=events), **fields)
