import pytest

from bakeproof.core.errors import BakeproofError
from bakeproof.host.publish.destination import destination_of


@pytest.mark.parametrize(
    ("image", "to", "expected"),
    [
        ("ghcr.io/team/vllm:cuda13.0", None, "ghcr.io/team/vllm:cuda13.0"),
        ("bakeproof/vllm:cuda13.0", "localhost:5000/vllm", "localhost:5000/vllm:cuda13.0"),
        ("bakeproof/vllm:cuda13.0", "[::1]:5000/a/b/c:stable", "[::1]:5000/a/b/c:stable"),
        ("localhost:5000/vllm:x", "localhost/vllm", "localhost/vllm:x"),
        ("sha256:0123abcd", "index.docker.io/vllm:x", "docker.io/library/vllm:x"),
        ("vllm:0.34-rc1", "r.example/my__vllm", "r.example/my__vllm:0.34-rc1"),
    ],
)
def test_destination(image, to, expected):
    assert str(destination_of(image, to)) == expected


@pytest.mark.parametrize(
    ("image", "to", "reason"),
    [
        ("bakeproof/vllm:x", None, "bakeproof/vllm is not REGISTRY/REPOSITORY"),
        ("vllm:x", "localhost:5000", "is not REGISTRY/REPOSITORY"),
        ("vllm:x", "", "is not REGISTRY/REPOSITORY"),
        ("vllm:x", "https://r.example/vllm", "is a URL"),
        ("vllm:x", "r.example/Team/vllm", "Team/vllm is not a repository name"),
        ("vllm:x", "r.example/vllm/", "is not a repository name"),
        ("vllm:x", "r.example/../vllm", "is not a repository name"),
        ("vllm:x", "r .example/vllm", "is not a registry's host name"),
        ("vllm", "r.example/vllm", "has no tag"),
        ("sha256:0123abcd", "r.example/vllm", "has no tag"),
        ("vllm:x", "r.example/vllm:0.23+empty", "can't be used as a tag"),
        ("vllm:x", "r.example/vllm:" + "x" * 101, "can't be used as a tag"),
        ("vllm:x-r3", "r.example/vllm", "a revision never moves"),
    ],
)
def test_bad_destination(image, to, reason):
    with pytest.raises(BakeproofError, match=reason):
        destination_of(image, to)


def test_a_password_in_the_destination_is_not_repeated():
    with pytest.raises(BakeproofError) as refusal:
        destination_of("vllm:x", "https://me:hunter2@r.example/vllm")
    assert "hunter2" not in f"{refusal.value.message} {refusal.value.fix}"
