"""`bakeproof patch prove`: run every proof without and with its patch."""

import argparse

from bakeproof.cli.host_only import host_only
from bakeproof.cli.patch.options import add_proof_options, patches_on_host
from bakeproof.errors import ERRORS_FOUND, SOUND
from bakeproof.patch.folders import patch_folders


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
        from bakeproof.host import patch_bench, patch_prove, patch_reports
    patches = patches_on_host(args)
    patch_folders(patches)
    benches = patch_bench.open_benches(args.targets, args.timeout)
    trials = patch_prove.prove(benches, patches, args.only, args.jobs)
    report = patch_reports.trials_json if args.format == "json" else patch_reports.trials_text
    print(report(trials))
    return ERRORS_FOUND if any(t.verdict()[0] == patch_prove.FAILED for t in trials) else SOUND
