"""How much room each installed package takes."""

from bakeproof.check.subject import Subject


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
    status = subject.root.read_bytes("/var/lib/dpkg/status", 64 << 20) or b""
    sizes = {}
    for stanza in status.decode(errors="replace").split("\n\n"):
        fields = dict(line.partition(": ")[::2] for line in stanza.splitlines())
        kibibytes = fields.get("Installed-Size", "")[:12]
        if fields.get("Status", "").endswith(" installed") and kibibytes.isdecimal():
            sizes[f"{fields.get('Package')} (deb)"] = int(kibibytes) * 1024
    return sizes
