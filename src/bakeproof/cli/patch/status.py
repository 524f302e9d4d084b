"""`bakeproof patch status`: tell what becomes of each patch on another release."""

import argparse

from bakeproof.cli.host_only import host_only
from bakeproof.cli.patch.options import (
    add_proof_options,
    chosen_distribution,
    patches_on_host,
)
from bakeproof.core.errors import EXIT_ERRORS_FOUND, EXIT_OK, BakeproofError
from bakeproof.patch.folders import patch_folders
from bakeproof.patch.series import load_series


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--version", metavar="V", help="the release to fetch (default: the newest)")
    add("--distribution", metavar="NAME", help="default: vllm with --version, and otherwise all")
    proofs = parser.add_mutually_exclusive_group()
    proofs.add_argument(
        "--image",
        action="append",
        default=[],
        metavar="TARGET",
        help="run the proofs in this target or image (default: the built one nearest in version)",
    )
    proofs.add_argument("--static", action="store_true", help="run no proofs; needs no engine")
    add_proof_options(parser)


def run(args: argparse.Namespace) -> int:
    with host_only("patch status"):
        from bakeproof.host.proofs import containers, release, reports, status
    patches = patches_on_host(args)
    folders = patch_folders(patches)
    names = (
        [chosen_distribution(args, folders)] if args.version or args.distribution else [*folders]
    )
    series = {name: load_series(folders[name]) if name in folders else () for name in names}
    if not any(series.values()):
        raise BakeproofError(
            f"{patches} has no patches" + "".join(f" of {name}" for name in names[:1]),
            fix=f"--distribution can be {', '.join(folders)}" if folders else None,
        )
    runners, absent = [], "--static was given"
    if not args.static:
        try:
            runners, absent = containers.open_proof_runners(args.image, args.timeout), ""
        except BakeproofError as error:
            if args.image:
                raise
            absent = error.message
    statuses = []
    for name in filter(series.__getitem__, names):
        with release.fetched_release(name, args.version) as package:
            found = status.try_series(package, series[name])
            status.run_proofs(package, found, runners, args.jobs, absent)
        statuses += found
    report = reports.statuses_json if args.format == "json" else reports.statuses_text
    print(report(statuses))
    return EXIT_ERRORS_FOUND if any(entry.needs_work for entry in statuses) else EXIT_OK
