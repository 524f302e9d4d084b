def pytest_terminal_summary(terminalreporter):
    """A run in which everything was skipped must not read as a pass."""
    if not any(terminalreporter.stats.get(kind) for kind in ("passed", "failed", "error")):
        terminalreporter.write_line(
            "The device tests DID NOT RUN: nothing was tried on a GPU or NPU."
        )
