"""`bakeproof patch prove`: run every proof without and with its patch."""

import argparse

from bakeproof.cli.host_only import host_only
from bakeproof.cli.patch.options import add_proof_options, series_on_host, show_notices
from bakeproof.core.errors import EXIT_ERRORS_FOUND, EXIT_OK


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("targets", nargs="*", metavar="TARGET", help="or an image (default: every built target)")
    add(
        "--only",
        action="append",
        default=[],
        metavar="TEXT",
        help="only the patches with this in their name, such as vllm/003; can be repeated",
    )
    add_proof_options(parser)


def run(args: argparse.Namespace) -> int:
    with host_only("patch prove"):
        from bakeproof.host.proofs import containers, prove, reports
    catalog = series_on_host(args)
    runners = containers.open_proof_runners(args.targets, args.timeout)
    trials = prove.prove(runners, catalog, args.only, args.jobs)
    show_notices(catalog.notices)
    report = reports.trials_json if args.format == "json" else reports.trials_text
    print(report(trials))
    return EXIT_ERRORS_FOUND if any(t.verdict()[0] == prove.FAILED for t in trials) else EXIT_OK
