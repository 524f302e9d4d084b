"""Starts one server as the image's user, and sends it requests: `main(FOLDER)`."""

import contextlib
import http.client
import json
import os
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path
from urllib.parse import quote, urlsplit

from bakeproof.check.servers import openapi
from bakeproof.check.servers.openapi import Request
from bakeproof.check.servers.record import RECORD_FILE, TASK_FILE, Record, Task
from bakeproof.run import network
from bakeproof.run.clock import TimeLimit
from bakeproof.run.observation import Observation
from bakeproof.run.traced import TracedProcess, write_hook
from bakeproof.standins.hook import any_server, events, failures

# An idle event loop wakes now and then, and uses a tick or two.
_IDLE_SECONDS = 0.05
# How long its processes must rest before it counts as waiting, or as up.
_REST_SECONDS, _REST_WHEN_LISTENING = 3.0, 0.5
_SETTLE_SECONDS = _REPLY_SECONDS = 10.0
_RETRY_SECONDS = 0.5
_RESTARTS = 3
_MAX_PORTS = _MAX_PAGES = 4
_ROUTES_SECONDS = 30.0
_OUTPUT_CHARACTERS = 1 << 16
_DESCRIPTION_BYTES = 8 << 20
_SHIM = "any_server"


def main(folder: Path) -> None:
    task = Task(**json.loads((folder / TASK_FILE).read_text()))
    write_hook(folder / "hook")
    env = {
        **os.environ,
        "PYTHONPATH": ":".join(filter(None, [str(folder / "hook"), os.environ.get("PYTHONPATH")])),
        events.SHIMS_VARIABLE: _SHIM,
        any_server.DEVICES_VARIABLE: " ".join(task.device_names),
    }
    failed_before = network.failed_connections()
    with _Watched(task.argv, env, folder / "server") as server:
        record = server.examine(task, failed_before)
    (folder / RECORD_FILE).write_text(json.dumps(asdict(record)))


class _Watched(TracedProcess):
    def examine(self, task: Task, failed_before: tuple[int, int]) -> Record:
        limit = self.limit(task.timeout)
        if task.url:
            self.wait_until(lambda: self._addresses(task), limit)
        else:
            rests = self._rests_for(_REST_SECONDS)
            self.wait_until(lambda: self._addresses(task) or rests(), limit)
        if addresses := self._addresses(task):
            self._settle()  # Its workers may still be starting.
        if task.is_left_alone:
            self.pause(task.timeout if task.url else 2 * _REPLY_SECONDS)
        unroutable, refused = network.failed_connections()
        record = Record(
            Observation(None, ""),
            listens=bool(addresses),
            events_before_requests=len(self.trace.events()),
            unroutable_connections=unroutable - failed_before[0],
            refused_connections=refused - failed_before[1],
        )
        if addresses and not (task.is_left_alone or self._has_failed()):
            if task.url:
                record.replies = self._ask_url(task, limit)
            else:
                self._ask_pages(task, record)
            # A server logs a request's exception, or dies of it, after the reply.
            if not all(0 < status < 500 for _, status in record.replies):
                self._settle()
        seen = self.observe()
        # A first process that ends well may have left the server to its children.
        status = None if seen.running and not seen.status else self.status
        record.seen = replace(seen, status=status, output=seen.output[-_OUTPUT_CHARACTERS:])
        if not task.url and any(status for _, status in record.replies):
            self._ask_routes(addresses, record)
        return record

    def _addresses(self, task: Task) -> list[tuple[str, int]]:
        addresses = network.listening_addresses(self.family.running())
        if task.url:
            return [one for one in addresses if one[1] == (urlsplit(task.url).port or 80)]
        return addresses[:_MAX_PORTS]

    def is_over(self) -> bool:
        return self._has_failed() or (self.status is not None and not self.family.running())

    def _settle(self) -> None:
        self.wait_until(self._rests_for(_REST_WHEN_LISTENING), self.limit(_SETTLE_SECONDS))

    def _rests_for(self, seconds: float) -> Callable[[], bool]:
        """A test of whether its processes have done next to nothing for that long."""
        since, used_then = time.monotonic(), 0.0

        def rests() -> bool:
            nonlocal since, used_then
            used = self.family.processor_seconds()
            if self.family.wants_to_run() or abs(used - used_then) > _IDLE_SECONDS:
                since, used_then = time.monotonic(), used
            return time.monotonic() - since > seconds

        return rests

    def _has_failed(self) -> bool:
        """It ended badly, or it keeps replacing workers that die."""
        if self.status or len(self.stacks("crash")) >= _RESTARTS:
            return True
        raised = {(e.pid, e.text) for e in self.trace.events() if e.kind == events.EXCEPTION}
        running = self.family.running() if raised else set()
        deaths = Counter(text for pid, text in raised if pid not in running)
        return max(deaths.values(), default=0) >= _RESTARTS

    def _ask_url(self, task: Task, limit: TimeLimit) -> list[tuple[str, int]]:
        url = urlsplit(task.url)
        path = (url.path or "/") + (f"?{url.query}" if url.query else "")
        address = (url.hostname or "", url.port or 80)
        request = Request("POST" if task.request else "GET", path, task.request)
        while (status := self._ask(address, request, limit)[0]) == 503:
            if limit.has_run_out() or self._has_failed():
                break
            time.sleep(_RETRY_SECONDS)
        return [(path, status)]

    def _ask_pages(self, task: Task, record: Record) -> None:
        """Stops at the first failure, so that the exceptions after it are its own."""
        mounted = [quote(page) for page in self.trace.texts(any_server.PAGE)[:_MAX_PAGES]]
        for address in self._addresses(task):
            for path in dict.fromkeys(["/", "/health", *mounted]):
                record.events_before_last_request = len(self.trace.events())
                status, _ = self._ask(address, Request("GET", path), self.limit(_REPLY_SECONDS))
                record.replies.append((path, status))
                if status >= 500:
                    return
                if not status:
                    break  # it may not speak HTTP

    def _ask_routes(self, addresses: list[tuple[str, int]], record: Record) -> None:
        limit = self.limit(_ROUTES_SECONDS)
        for address in addresses:
            describe = Request("GET", openapi.PATH)
            _, description = self._ask(address, describe, self.limit(_REPLY_SECONDS))
            for request in openapi.least_requests(description):
                if limit.has_run_out() or not self.family.running():
                    record.untried_routes += 1
                    continue
                earlier = len(self.trace.events())
                status, _ = self._ask(address, request, self.limit(_REPLY_SECONDS))
                failure = self._failure_since(earlier) if status >= 500 else ""
                record.routes.append((f"{request.method} {request.path}", status, failure))

    def _failure_since(self, index: int) -> str:
        """An error reply's exception is noted before the reply is sent, and logged after it."""
        noted = (one.text for one in self.trace.events()[index:] if one.kind == events.EXCEPTION)
        return next((one for one in noted if json.loads(one)["how"] == failures.FAILED_REQUEST), "")

    def _ask(
        self, address: tuple[str, int], request: Request, limit: TimeLimit
    ) -> tuple[int, bytes]:
        """The status, or 0. Only the description's body is read, since others may never end."""

        def send() -> tuple[int, bytes]:
            method, path, body = request
            with contextlib.suppress(OSError, http.client.HTTPException):
                connection = http.client.HTTPConnection(*address)
                headers = {"Content-Type": "application/json"} if body else {}
                connection.request(method, path, body.encode() or None, headers)
                reply = connection.getresponse()
                return reply.status, reply.read(_DESCRIPTION_BYTES) if path == openapi.PATH else b""
            return 0, b""

        sent = self.wait_for(send, limit)
        return sent.result() if sent and not sent.exception() else (0, b"")
