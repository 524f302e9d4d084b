"""Notes what the server compiles, which attention it takes, and which hosts it asks for."""

import contextlib
import functools
import ipaddress
import os
import socket
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

from . import events
from .imports import after_import

_COMPILERS = frozenset({"cc", "c++", "gcc", "g++", "clang", "clang++", "nvcc", "bisheng"})
_SOURCES = (".c", ".cc", ".cpp", ".cu")
_MODEL_INSPECTOR = "vllm.model_executor.models.registry"
_LOOK_UPS = ("socket.getaddrinfo", "socket.gethostbyname")
_compiling: set[int] = set()  # the threads that are inside `compiling`


def install() -> None:
    sys.addaudithook(_audit)
    for selector in ("vllm.v1.attention.selector", "vllm.attention.selector"):
        after_import(selector, _watch_attention)
    after_import("triton.compiler.compiler", _watch_triton)
    for name in os.environ.get(events.WATCH_VARIABLE, "").split():
        after_import(name, functools.partial(_note_import, name))


@contextlib.contextmanager
def compiling(what: str) -> Iterator[None]:
    """Notes "COMPILER NAME". The compilers that this one runs in turn aren't noted."""
    if (thread := threading.get_ident()) in _compiling:
        yield
        return
    _compiling.add(thread)
    events.note(events.COMPILED, what)
    events.note(events.BUILD_STARTED, what)
    try:
        yield
    finally:
        _compiling.remove(thread)
        events.note(events.BUILD_ENDED, what)


def watch_compiler(owner: Any, method: str, describe: Callable[..., str]) -> None:
    """`describe` is given the call's positional arguments."""
    real = getattr(owner, method)

    @functools.wraps(real)
    def watched(*args: Any, **kwargs: Any) -> Any:
        with compiling(describe(*args)):
            return real(*args, **kwargs)

    setattr(owner, method, watched)


def _note_import(name: str, _module: Any) -> None:
    events.note(events.IMPORTED, name)


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event in _LOOK_UPS and _is_remote(arguments[0]):
        events.note(events.CONTACTED, os.fsdecode(arguments[0]))
        # As the resolver would answer with no network, only at once.
        raise socket.gaierror(socket.EAI_AGAIN, "a dry run has no network")
    if event == "socket.connect":
        handle, address = arguments
        # Connecting a datagram socket sends nothing: vLLM finds its own address that way.
        is_tcp = handle.type == socket.SOCK_STREAM and isinstance(address, tuple)
        if is_tcp and _is_remote(address[0]):
            events.note(events.CONTACTED, os.fsdecode(address[0]))
    elif event == "subprocess.Popen" and isinstance(arguments[1], (list, tuple)):
        program, *words = (os.path.basename(os.fsdecode(word)) for word in arguments[1])
        if program in _COMPILERS and threading.get_ident() not in _compiling:
            for source in (word for word in words if word.endswith(_SOURCES)):
                events.note(events.COMPILED, f"{program} {source}")
        elif words == ["-m", _MODEL_INSPECTOR]:
            events.note(events.INSPECTED)


def _is_remote(host: str | bytes | None) -> bool:
    name = os.fsdecode(host or "localhost")
    try:
        address = ipaddress.ip_address(name)
    except ValueError:
        return name not in ("localhost", socket.gethostname())
    return not (address.is_loopback or address.is_unspecified)


def _watch_attention(module: Any) -> None:
    choose = module._cached_get_attn_backend

    def watched(*args: Any, **kwargs: Any) -> Any:
        backend = choose(*args, **kwargs)
        events.note(events.BACKEND, backend.__name__)
        return backend

    # Keeps the methods of the cache that it wraps.
    vars(watched).update({n: getattr(choose, n) for n in dir(choose) if n.startswith("cache_")})
    module._cached_get_attn_backend = watched


def _watch_triton(module: Any) -> None:
    make_ir = module.ASTSource.make_ir  # called only when the cache has no such kernel

    def watched(source: Any, *args: Any, **kwargs: Any) -> Any:
        events.note(events.COMPILED, f"triton {source.name}")
        return make_ir(source, *args, **kwargs)

    module.ASTSource.make_ir = watched
