"""apt-install against an https mirror on the container's own loopback."""

import pytest

from support.cli import REPOSITORY

# The mirror's `ca-certificates` holds the certificate that it is given, and the base has none.
MIRROR = r"""
set -eu
suite=$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)
mkdir /www && cd /www
for name in mirror stranger; do
    openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost \
        -addext subjectAltName=DNS:localhost -keyout $name.key -out $name.crt 2>/dev/null
done
publish() {  # ARCHIVE SUITE PACKAGE VERSION
    index=$1/dists/$2/main/binary-$(dpkg --print-architecture)
    mkdir -p tree/DEBIAN tree/usr/share/ca-certificates/test $index
    cp $CERTIFICATE.crt tree/usr/share/ca-certificates/test
    printf 'Package: %s\nVersion: %s\nArchitecture: all\n' $3 $4 >tree/DEBIAN/control
    dpkg-deb --build tree $1/$3.deb >/dev/null 2>&1
    cat tree/DEBIAN/control >>$index/Packages
    printf 'Filename: %s\nSize: %s\nSHA256: %s\n\n' $3.deb $(stat -c%s $1/$3.deb) \
        $(sha256sum <$1/$3.deb | cut -d' ' -f1) >>$index/Packages
}
publish debian $suite ca-certificates 99999999
publish debian $suite-updates tool 1
publish $SECURITY $suite-security tool 2
rm -rf /etc/ssl/certs /etc/apt/sources.list /etc/apt/sources.list.d
echo 'Acquire::AllowInsecureRepositories "true"; APT::Get::AllowUnauthenticated "true";' \
    >/etc/apt/apt.conf.d/unsigned
python3 - 2>/dev/null <<'SERVER'
import http.server, os, ssl
server = http.server.ThreadingHTTPServer(("127.0.0.1", 443), http.server.SimpleHTTPRequestHandler)
tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.load_cert_chain("mirror.crt", "mirror.key")
server.socket = tls.wrap_socket(server.socket, server_side=True)
server.shutdown_request = lambda request: request.unwrap().close()
if not os.fork():
    server.serve_forever()
SERVER
echo "$APT_INSTALL" >/apt-install
sh /apt-install tool
dpkg-query --show --showformat='${Version}' tool
"""


@pytest.fixture
def install(docker, python_image):
    def run(mirror="https://localhost/debian", security="debian-security", certificate="mirror"):
        script = (REPOSITORY / "dockerfiles/tools/bin/apt-install").read_text()
        env = {"DEBIAN_MIRROR": mirror, "SECURITY": security, "CERTIFICATE": certificate}
        env["APT_INSTALL"] = script
        flags = ["--rm", "--network=none", *(f"--env={name}" for name in env)]
        return docker.run("run", *flags, python_image, "bash", "-c", MIRROR, check=False, env=env)

    return run


def test_a_base_with_no_certificates_gets_the_security_fix_from_an_https_mirror(install):
    result = install()
    assert result.stdout.endswith("\n2"), result.stderr


def test_a_security_archive_elsewhere_is_named_or_else_missed_aloud(install):
    named = install("https://localhost/debian https://localhost/fixes", security="fixes")
    assert named.stdout.endswith("\n2"), named.stderr
    missed = install(security="fixes")
    assert missed.stdout.endswith("\n1") and "lack Debian's security fixes" in missed.stderr


def test_the_mirrors_certificate_is_verified(install):
    result = install(certificate="stranger")
    assert result.returncode and "certificate verify failed" in result.stderr
