"""The pipeline's steps that read an image, run as the workflows run them."""

from support.cli import bakeproof
from support.ship_images import ledger, report


def test_findings_are_added_to_the_job_summary(images, tmp_path):
    found = report(("warning", "library", "/opt/x.so", "libx.so not found"))
    image = images.build("scratch", ledger(fix="a"), report=found)
    summary, log = tmp_path / "summary.md", tmp_path / "build.log"
    log.write_text("error  call  it failed\n")
    for args in ([image], ["--log", log]):
        result = bakeproof("ci", "summary", *args, env={"GITHUB_STEP_SUMMARY": str(summary)})
        assert result.returncode == 0, result.stderr
    for expected in ("warning: 1", "libx.so not found", "tiny/fix.patch", "error  call  it failed"):
        assert expected in summary.read_text()

    result = bakeproof("ci", "summary", images.build("scratch", {"file": ""}))
    assert result.returncode == 2
    assert "holds no /usr/share/bakeproof/report.json" in result.stderr
