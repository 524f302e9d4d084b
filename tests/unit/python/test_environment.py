"""Every layout of a Python environment, compared with the real interpreter where one can run."""

import json
import zipfile

import pytest

from bakeproof.core.rootfs import Root
from bakeproof.pyenv.environment import PythonEnv
from support.dists import Venv, fake_python, install, install_editable, write_files
from support.python_checks import findings, findings_in

EDITABLE = '{"url": "file:///work%20space/app", "dir_info": {"editable": true}}'


def discover(root, **env):
    return PythonEnv.discover(Root(root), env)


@pytest.mark.parametrize("system_site_packages", [False, True])
def test_a_venv_agrees_with_its_interpreter(tmp_path, system_site_packages):
    venv = Venv(tmp_path / "venv", system_site_packages=system_site_packages)
    write_files(tmp_path, {"first/ns/a.py": "", "added/ns/b.py": "", "nested/more.pth": "../added"})
    lines = f"# note\n/absent\nimport site; site.addsitedir('{tmp_path}/nested')\n"
    write_files(venv.site, {"x.pth": lines, "both.py": "", "both/__init__.py": "", "ns/c.py": ""})
    venv.env["PYTHONPATH"] = f"{tmp_path}/first:/absent"
    names = ["ns.a", "ns.b", "ns.c", "both", "json.decoder"]
    code = f"""
        import importlib.util, json, os, sys
        path = [os.path.realpath(p) for p in sys.path if p and os.path.exists(p)]
        files = [os.path.realpath(importlib.util.find_spec(name).origin) for name in {names}]
        print(json.dumps([list(dict.fromkeys(path)), files, sys.version_info[:3]]))
    """
    python = venv.discover()
    ours = [list(python.search_path), list(map(python.find_module, names)), list(python.version)]
    assert ours == json.loads(venv.run(code).stdout)


def test_eggs_zipped_and_not(tmp_path):
    venv = Venv(tmp_path)
    with zipfile.ZipFile(venv.site / "zipped-1.0-py3.egg", "w") as egg:
        egg.writestr("EGG-INFO/PKG-INFO", "Name: zipped\nVersion: 1.0\n")
        egg.writestr("zipped/__init__.py", "def f(a): pass")
    files = {
        "easy-install.pth": "./zipped-1.0-py3.egg\n./plain-2.0-py3.egg\n",
        "plain-2.0-py3.egg/EGG-INFO/PKG-INFO": "Name: plain\nVersion: 2.0\n",
        "plain-2.0-py3.egg/EGG-INFO/requires.txt": "zipped\n[:os_name == 'nt']\nwin\n[x]\ngone\n",
        "plain-2.0-py3.egg/plain.py": "import zipped\nzipped.f(1)",
        "ancient-0.1.egg-info": "Name: ancient\nVersion: 0.1\n",
    }
    write_files(venv.site, files)
    assert venv.run("import plain").stderr == ""
    assert findings(venv, "plain", "ancient==0.1", imports=("plain",)) == []
    assert [f.message for f in findings(venv, "plain[x]")] == [
        "plain[x] requires gone, but it is not installed"
    ]
    write_files(venv.site, {"plain-2.0-py3.egg/plain.py": "import zipped\nzipped.f()"})
    assert "zipped 1.0" in findings(venv, "plain")[0].message


def test_an_editable_install_by_path(tmp_path):
    venv = Venv(tmp_path / "venv")
    files = {"app/__init__.py": "", "tests/__init__.py": "", "setup.py": ""}
    install_editable(venv.site, "app", "1.0", tmp_path / "src", files)
    python = venv.discover()
    app = python.distribution("App")
    assert (app.editable, app.location, app.top_level) == (True, f"{tmp_path}/src", ("app",))
    assert python.owner(python.find_module("app")) is app


@pytest.mark.parametrize(
    ("hook", "source"),
    [
        ("__editable___app_finder", "MAPPING: dict[str, str] = {'app': '/work space/app/app'}"),
        ("_editable_impl_app", "F.map_module('app', '/work space/app/app/__init__.py')"),
        ("_app_editable", "install({'app': '/work space/app/app/__init__.py'}, {}, None)"),
    ],
)
def test_an_editable_install_by_import_hook(tmp_path, hook, source):
    files = {"app.pth": f"import {hook}; {hook}.install()", f"{hook}.py": source}
    install(fake_python(tmp_path), "app", files=files, metadata={"direct_url.json": EDITABLE})
    write_files(tmp_path / "work space/app", {"app/__init__.py": "", "app/core.py": ""})
    python = discover(tmp_path)
    app = python.distribution("app")
    assert app.location == app.project_dir == "/work space/app"
    assert python.find_module("app.core") in app.files
    assert python.owner("/work space/app/app/core.py") is app
    assert findings_in(tmp_path, {}, "app") == []


def test_setup_py_develop(tmp_path):
    write_files(fake_python(tmp_path), {"easy-install.pth": "/src", "app.egg-link": "/src\n."})
    files = {"app.egg-info/PKG-INFO": "Name: app\nVersion: 1", "app.egg-info/top_level.txt": "app"}
    write_files(tmp_path / "src", {**files, "app/__init__.py": ""})
    app = discover(tmp_path).distribution("app")
    assert (app.editable, app.location, app.files) == (True, "/src", ("/src/app/__init__.py",))


def test_debians_dist_packages(tmp_path):
    fake_python(tmp_path, "3.13", "/usr")
    (tmp_path / "usr/bin/python3.13").write_bytes(b"...\x003.13.5\x00...")
    write_files(tmp_path / "usr/lib/python3.13", {"site.py": "'dist-packages'"})
    system = tmp_path / "usr/lib/python3/dist-packages"
    metadata = {"PyYAML-6.egg-info/PKG-INFO": "Name: PyYAML\nVersion: 6\nRequires-Dist: split-off"}
    write_files(system, {**metadata, "PyYAML-6.egg-info/top_level.txt": "yaml", "yaml/a.py": ""})
    install(system, "six", "1.0", {"six.py": "old"})
    install(tmp_path / "usr/local/lib/python3.13/dist-packages", "six", "2.0", {"six.py": ""})
    python = discover(tmp_path)
    assert python.version == (3, 13, 5)
    assert python.distribution("six").version == "2.0"
    assert python.owner("/usr/lib/python3/dist-packages/yaml/a.py").name == "pyyaml"
    assert findings_in(tmp_path, {}, "pyyaml", "six") == []


def test_conda_with_its_old_link_and_a_user_site(tmp_path):
    fake_python(tmp_path, "3.10", "/opt/conda")
    (tmp_path / "opt/conda/lib/python3.1").symlink_to("python3.10")
    install(tmp_path / "home/me/.local/lib/python3.10/site-packages", "mine")
    python = discover(tmp_path, PATH="/opt/conda/bin", HOME="/home/me")
    assert (python.version, python.distribution("mine").name) == ((3, 10), "mine")
    python = discover(tmp_path, CONDA_PREFIX="/opt/conda", HOME="/home/me", PYTHONNOUSERSITE="1")
    assert python.distributions == ()


def test_a_pyenv_shim_and_a_free_threaded_python(tmp_path):
    site = fake_python(tmp_path, "3.14t", "/pyenv/versions/3.14.0t")
    write_files(tmp_path / "pyenv", {"shims/python3": "#!/bin/sh", "version": "3.14\n"})
    write_files(site, {"a.cpython-314t-x86_64-linux-gnu.so": "", "b.cpython-314.so": ""})
    python = discover(tmp_path, PATH="/pyenv/shims")
    assert python.find_module("a")
    assert python.find_module("b") is None


def test_no_python_3(tmp_path):
    write_files(tmp_path, {"usr/bin/python2.7": ""})
    (tmp_path / "usr/bin/python").symlink_to("python2.7")
    (tmp_path / "usr/bin/python3").symlink_to("python3")
    assert discover(tmp_path) is None
