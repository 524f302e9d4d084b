"""The packages that dpkg has installed."""

from bakeproof.pyenv.distribution import parse_headers

STATUS_PATH = "/var/lib/dpkg/status"


def installed_packages(status: bytes) -> dict[str, dict[str, str]]:
    """Each package's fields, by lower-case name."""
    stanzas = map(parse_headers, status.decode(errors="replace").split("\n\n"))
    packages = ({name: values[0] for name, values in stanza.items()} for stanza in stanzas)
    return {
        fields["package"]: fields
        for fields in packages
        if "package" in fields and fields.get("status", "").endswith(" installed")
    }
