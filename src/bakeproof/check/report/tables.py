"""The tables that lead a report, as rows that every format shares."""

from bakeproof.check.report.model import Report
from bakeproof.core.support import DeviceStatus


def device_summary(report: Report) -> list[tuple[str, str]]:
    """Each status with its devices. Those that are supported share a row."""
    supported = [row.name for row in report.devices if row.status is DeviceStatus.SUPPORTED]
    rows = [(DeviceStatus.SUPPORTED.value, ", ".join(supported))] if supported else []
    return rows + [
        (row.status.value, f"{row.name}: {row.reason}")
        for row in report.devices
        if row.status is not DeviceStatus.SUPPORTED
    ]
