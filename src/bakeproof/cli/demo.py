"""bakeproof demo [--image IMAGE] [--model FOLDER]"""

import argparse
import textwrap
from pathlib import Path

from bakeproof.core.errors import EXIT_OK, BakeproofError, FaultError
from bakeproof.core.text import printable
from bakeproof.host.build import bases
from bakeproof.host.build.builder import build
from bakeproof.host.demo.group import describe, running
from bakeproof.host.demo.model import MODEL, ensure_model
from bakeproof.host.demo.prompt import PROMPT
from bakeproof.host.docker import engine
from bakeproof.host.tools import state


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--image", help="default: build the `cpu` target")
    parser.add_argument("--model", type=Path, metavar="FOLDER", help=f"default: {MODEL}")


def run(args: argparse.Namespace) -> int:
    if args.model and not (args.model / "config.json").is_file():
        raise BakeproofError(f"{args.model} holds no config.json", fix="name a model's folder")
    docker = engine.connect()
    if args.image:
        docker.require_image(args.image)
    model = args.model or ensure_model()
    image = args.image or build(docker, ["cpu"], bases.choice(None))[0].tags[0]

    state.progress("starting a prefill server, a decode server and the router")
    with running(describe(docker, "cpu", image, model)) as group:
        answer = group.answer(PROMPT)
        received = group.tokens_received()

    for speaker, text in (("user", PROMPT), ("assistant", answer)):
        lines = (textwrap.fill(printable(line), 96) for line in text.splitlines())
        print(f"{speaker}:", textwrap.indent("\n".join(lines), "    "), "", sep="\n")
    if not received:
        raise FaultError("decode received no KV cache, and computed the whole prompt itself")
    print(f"Decode received the KV cache of {received} prompt tokens from prefill.")
    return EXIT_OK
