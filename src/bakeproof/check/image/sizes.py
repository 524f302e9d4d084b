"""How much room each installed package takes."""

from bakeproof.check.image import dpkg
from bakeproof.check.image.subject import Subject


def measure_packages(subject: Subject) -> tuple[tuple[str, int], ...]:
    """Bytes by Python distribution and by Debian package, largest first."""
    sizes = _debian_sizes(subject)
    seen = set()
    for distribution in subject.python.distributions if subject.python else ():
        if not distribution.record.entries and distribution.site.endswith("/dist-packages"):
            continue  # Debian's own count has it
        total = 0
        for path in distribution.files:
            status = subject.root.stat(path)
            if status and status.st_ino not in seen:
                seen.add(status.st_ino)
                total += status.st_size
        sizes[distribution.name] = total
    return tuple(sorted(sizes.items(), key=lambda row: (-row[1], row[0])))


def _debian_sizes(subject: Subject) -> dict[str, int]:
    packages = dpkg.installed_packages(subject.root.read_bytes(dpkg.STATUS_PATH, 64 << 20) or b"")
    kib = {name: fields.get("installed-size", "")[:12] for name, fields in packages.items()}
    return {f"{name} (deb)": int(size) * 1024 for name, size in kib.items() if size.isdecimal()}
