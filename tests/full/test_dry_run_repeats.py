"""A healthy image never fails, however busy the machine is."""

from concurrent.futures import ThreadPoolExecutor

from support.dry_run import dry_run_report

REPEATS = 20
# More servers than a small machine has cores, so that each is the others' load.
AT_ONCE = 4


def test_every_repeat_answers_under_load_with_the_same_report(built_image):
    runs = [(built_image("cuda"), "h100"), (built_image("cann-rehearsal"), "910b")] * (REPEATS // 2)
    with ThreadPoolExecutor(AT_ONCE) as pool:
        reports = list(pool.map(lambda run: dry_run_report(*run), runs))
    assert [report["status"] for report in reports] == [0] * REPEATS, reports
    assert reports == reports[:2] * (REPEATS // 2)
