"""A package index on loopback, with wheels made on the spot."""

import hashlib
import tempfile
import threading
import zipfile
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from support.dists import install


def add_wheel(index, name, version, files=None, *, tag="py3-none-any", **options):
    folder = Path(index, name)
    folder.mkdir(parents=True, exist_ok=True)
    description = f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n"
    metadata = {"WHEEL": description, **options.pop("metadata", {})}
    wheel = folder / f"{name.replace('-', '_')}-{version}-{tag}.whl"
    with tempfile.TemporaryDirectory() as site, zipfile.ZipFile(wheel, "w") as archive:
        install(site, name, version, files, metadata=metadata, **options)
        for file in sorted(Path(site).rglob("*")):
            if file.is_file():
                archive.write(file, file.relative_to(site))
    links = [
        f'<a href="{w.name}#sha256={hashlib.sha256(w.read_bytes()).hexdigest()}">{w.name}</a>'
        for w in sorted(folder.glob("*.whl"))
    ]
    (folder / "index.html").write_text("\n".join(links))
    return wheel


class _Quiet(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@contextmanager
def serve_index(index):
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(_Quiet, directory=index)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
