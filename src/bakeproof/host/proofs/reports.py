"""The results of `patch prove` and `patch status`, as text and as JSON."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict

from bakeproof.core.text import printable, table
from bakeproof.host.proofs import prove, status
from bakeproof.host.proofs.prove import Trial
from bakeproof.host.proofs.status import PatchStatus, Refusal
from bakeproof.patch.ledger import in_series
from bakeproof.patch.proof import Run

_OUTPUT_LINES = 15


def _run_json(run: Run | None) -> dict[str, object] | None:
    return None if run is None else asdict(run)


def trials_json(trials: Sequence[Trial]) -> str:
    proofs = [
        {
            "image": trial.runner.image,
            "distribution": trial.distribution,
            "version": trial.version,
            "patch": trial.patch.name,
            "series": trial.patch.series,
            "result": trial.verdict()[0],
            "reason": trial.verdict()[1],
            "without": _run_json(trial.without),
            "with": _run_json(trial.with_patch),
        }
        for trial in trials
    ]
    return json.dumps({"schema": 1, "proofs": proofs}, indent=2)


def trials_text(trials: Sequence[Trial]) -> str:
    rows = [("IMAGE", "PATCH", "WITHOUT", "WITH", "RESULT")]
    notes = []
    for trial in trials:
        result, reason = trial.verdict()
        runs = {"without": trial.without, "with": trial.with_patch}
        without, patched = (run.outcome.replace("-", " ") if run else "-" for run in runs.values())
        summary = result.replace("-", " ")
        if result == prove.FAILED:
            notes += ["", f"{trial.patch.label} in {trial.runner.image}: {reason}"]
            for side, run in runs.items():
                notes += _output(f"{side} the patch", run)
        elif result != prove.PROVED:
            summary += f": {reason}"
        rows.append((trial.runner.image, trial.patch.label, without, patched, summary))
    return "\n".join([table(rows), *map(printable, notes)])


def _output(title: str, run: Run | None) -> Iterator[str]:
    if run and run.output.strip():
        yield f"  the end of its output {title}:"
        yield from (f"    {line}" for line in run.output.rstrip().split("\n")[-_OUTPUT_LINES:])


def statuses_json(statuses: Sequence[PatchStatus], refusals: Sequence[Refusal] = ()) -> str:
    patches = []
    for one in statuses:
        conflict = one.conflict if one.status == status.CONFLICTS else None
        patches.append(
            {
                "distribution": one.distribution,
                "version": one.version,
                "patch": one.patch.name,
                "series": one.patch.series,
                "status": one.status,
                "declared": one.declared,
                "evidence": one.evidence,
                "next": one.next_step,
                "conflict": conflict
                and {
                    "path": conflict.path,
                    "reason": conflict.reason,
                    "hunk": str(conflict.hunk or ""),
                },
                "image": one.image,
                "without": _run_json(one.without),
                "with": _run_json(one.with_patch),
            }
        )
    refused = [
        {
            "distribution": one.distribution,
            "version": one.version,
            "patch": one.name,
            "series": one.series,
            "reason": one.error.message,
            "next": one.error.fix or "",
        }
        for one in refusals
    ]
    return json.dumps({"schema": 1, "patches": patches, "refused": refused}, indent=2)


def statuses_text(statuses: Sequence[PatchStatus], refusals: Sequence[Refusal] = ()) -> str:
    lines = []
    for one in statuses:
        verdict = "no longer needed" if one.status == status.NOT_NEEDED else one.status
        lines += [f"{one.patch.label} on {one.version}: {verdict}", f"  {one.evidence}"]
        if one.conflict and one.status == status.CONFLICTS:
            lines += one.conflict.explain().split("\n")
        if one.next_step:
            lines.append(f"  next: {one.next_step}")
    for refusal in refusals:
        label = in_series(refusal.series, f"{refusal.distribution}/{refusal.name}")
        lines += [f"{label} on {refusal.version}: refused", f"  {refusal.error.message}"]
        if refusal.error.fix:
            lines.append(f"  next: {refusal.error.fix}")
    return "\n".join(map(printable, lines))
