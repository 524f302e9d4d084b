import pytest

from bakeproof.host.publish.licences import packages_by_licence


def package(name, declared, concluded="NOASSERTION"):
    licences = {"licenseDeclared": declared, "licenseConcluded": concluded}
    return {"SPDXID": name, "name": name, "versionInfo": "1", **licences}


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("MIT", ["MIT"]),
        ("NOASSERTION", ["unknown"]),
        ("MIT AND GPL-2.0-only", ["GPL-2.0-only", "MIT"]),
        ("(MIT OR GPL-2.0-only)", ["MIT OR GPL-2.0-only"]),
        ("A AND B OR C", ["A AND B OR C"]),
        ("(A OR B) AND ((C AND D) AND E WITH X)", ["A OR B", "C", "D", "E WITH X"]),
    ],
)
def test_a_package_counts_under_each_licence_that_it_requires(expression, expected):
    assert list(packages_by_licence({"packages": [package("a", expression)]})) == expected


def test_the_commonest_comes_first_and_the_image_is_no_package():
    packages = [package("a", "MIT"), package("a", "MIT"), package("image", "NOASSERTION")]
    packages += [package("b", "Zlib"), package("c", "NOASSERTION", concluded="Zlib")]
    describes = {"relationshipType": "DESCRIBES", "relatedSpdxElement": "image"}
    found = packages_by_licence({"packages": packages, "relationships": [describes]})
    assert list(found.items()) == [("Zlib", ["b 1", "c 1"]), ("MIT", ["a 1"])]
