"""API skew: one plugin, against a host that fits it and a host that doesn't. Both are run."""

import pytest

from support.dists import Venv
from support.python_checks import RUN_PLUGIN, findings, host_and_plugin, sole_error

F2, F1 = "def f(a, b): pass", "def f(a): pass"
M2 = "class C:\n    def m(self, a, b): pass"
M1 = "class C:\n    def m(self, a): pass"
I2 = "class C:\n    def __init__(self, a, b): pass"
I1 = "class C:\n    def __init__(self, a): pass"
DATA = "from dataclasses import *\nfrom typing import ClassVar\n@dataclass\n"
ABSTRACT = "import abc\nclass C(abc.ABC):\n"
RUNS_STEP = "class C:\n    def run(self): self.step({})\n    def step(self, {}): pass"
DRIVES = "class C:\n    def load_kv(self, {1}): pass\ndef drive(c): c.load_kv({0})"
SINGLETON = (
    "class Once(type):\n    made = {}\n    def __call__(cls, *args, **kwargs):\n"
    "        return cls.made.setdefault(cls, super().__call__(*args, **kwargs))\n"
)
C = "from host.api import C\n"
PASSES_UP = "\nclass C(B):\n    def __init__(self, **kw): super().__init__(1, **kw)"


def reexported(source, init):
    return {"impl.py": source, "api.py": init}


# name: (the host that fits, the host that doesn't, the plugin, words of the finding)
CASES = {
    "dropped name": (F1, "", "from host.api import f", "host.api.f"),
    "lazy import": (F1, "", "def main():\n    from host.api import f", "host.api.f"),
    "lazy import in a method": (
        F1,
        "",
        "class P:\n    def go(self):\n        from host.api import (\n  f as g,\n  )\n"
        "def main(): P().go()",
        "host.api.f",
    ),
    "lazy import under a plain condition": (
        F1,
        "",
        "def main(fast=True):\n    if fast:\n        from host.api import f",
        "host.api.f",
    ),
    "lazy import on one line": (F1, "", "def main(): from host.api import f", "host.api.f"),
    "dropped module": ({"old.py": ""}, {}, "def main():\n    import host.old", "host.old"),
    "dropped package": ({"a/b.py": F1}, {}, "from host.a.b import f", "host.a"),
    "dropped submodule": ({"old.py": ""}, {}, "from host import old", "host.old"),
    "name kept for type checkers only": (
        F1,
        "from typing import TYPE_CHECKING\nif TYPE_CHECKING:\n    f = 1",
        "from host.api import f",
        "host.api.f",
    ),
    "name in a docstring only": (F1, '"""\ndef f(): pass\n"""', "from host.api import f", "api.f"),
    "both spellings gone": (
        F1,
        "",
        "try:\n    from host.new import f\nexcept ImportError:\n    from host.api import f",
        "host.api.f",
    ),
    "try for another error": (
        F1,
        "",
        "try:\n    from host.api import f\nexcept ValueError:\n    pass",
        "host.api.f",
    ),
    "module attribute": (F1, "", "import host.api\ndef main(): host.api.f(1)", "host.api.f"),
    "module constant": ("N = 1", "", "from host import api\ndef main(): return api.N", "api.N"),
    "left out of a star import": (
        reexported(F1, "from .impl import *"),
        reexported(f"__all__ = []\n{F1}", "from .impl import *"),
        "from host.api import f",
        "host.api.f",
    ),
    "too many": (F2, F1, "from host.api import f\ndef main(): f(1, 2)", "is given 2"),
    "too few": (F1, F2, "from host.api import f\ndef main(): f(1)", "'b'"),
    "renamed keyword": (F1, "def f(x): pass", "from host.api import f\nf(a=1)", "'a'"),
    "now keyword-only": (F2, "def f(a, *, b): pass", "from host.api import f\nf(1, 2)", "given 2"),
    "now positional-only": (F1, "def f(a, /): pass", "from host.api import f\nf(a=1)", "'a'"),
    "given twice": (F2, "def f(b, a): pass", "from host.api import f\nf(1, b=2)", "twice"),
    "keyword beside **": (F2, F1, "from host.api import f\nf(b=1, **{'a': 1})", "'b'"),
    "coroutine": (
        f"async {F2}",
        f"async {F1}",
        "from host.api import f\ndef main(): f(1, 2).close()",
        "api.f",
    ),
    "module alias": (F2, F1, "import host.api as h\ndef main(): h.f(1, 2)", "api.f"),
    "assigned alias": (F2, F1, "from host import api\ng = api.f\ndef main(): g(1, 2)", "api.f"),
    "lazy call": (F2, F1, "def main():\n    from host.api import f\n    f(1, 2)", "api.f"),
    "call in a closure": (
        F2,
        F1,
        "from host.api import f\ndef main():\n    def go(): [f(x, 2) for x in 'a']\n    go()",
        "api.f",
    ),
    "default value": (F2, F1, "from host.api import f\ndef main(x=f(1, 2)): pass", "api.f"),
    "re-export": (
        reexported(F2, "from .impl import f"),
        reexported(F1, "from .impl import f"),
        "from host.api import f\nf(1, 2)",
        "host.impl.f",
    ),
    "star re-export": (
        reexported(F2, "from host.impl import *"),
        reexported(F1, "from host.impl import *"),
        "from host.api import f\nf(1, 2)",
        "host.impl.f",
    ),
    "star import": (F2, F1, "from host.api import *\ndef main(): f(1, 2)", "api.f"),
    "the plugin's own re-export": (
        F2,
        F1,
        {"compat.py": "from host.api import f", "use.py": "from .compat import f\nf(1, 2)"},
        "api.f",
    ),
    "guarded import, bad call": (
        F2,
        F1,
        "try:\n    from host.api import f\n    HAVE = True\nexcept ImportError:\n    f = None\n"
        "    HAVE = False\ndef main():\n    if HAVE:\n        f(1, 2)",
        "api.f",
    ),
    "guarded import with a stand-in": (
        F2,
        F1,
        "try:\n    from host.api import f\nexcept ImportError:\n    def f(*a): pass\nf(1, 2)",
        "api.f",
    ),
    "call inside the guard": (
        F2,
        F1,
        "try:\n    from host.api import f\n    f(1, 2)\nexcept ImportError:\n    pass",
        "api.f",
    ),
    "call after a version-tested import": (
        F2,
        F1,
        "import sys\nif sys.version_info >= (3,):\n    from host.api import f\nf(1, 2)",
        "api.f",
    ),
    "call on the live side of a version test": (
        {"__init__.py": "__version__ = '2.0'", "api.py": F2},
        {"__init__.py": "__version__ = '2.0'", "api.py": F1},
        "import host.api\nif host.__version__ >= '1.5':\n    host.api.f(1, 2)",
        "api.f",
    ),
    "cached function": (
        f"import functools\n@functools.lru_cache(maxsize=2)\n{F2}",
        f"import functools\n@functools.lru_cache(maxsize=2)\n{F1}",
        "from host.api import f\nf(1, 2)",
        "api.f",
    ),
    "overloads": (
        F2,
        f"from typing import overload\n@overload\n{F2}\n{F1}",
        "from host.api import f\nf(1, 2)",
        "api.f",
    ),
    "constructor": (I2, I1, f"{C}def main(): C(1, 2)", "host.api.C"),
    "no constructor": (I2, "class C: pass", f"{C}C(1, 2)", "host.api.C"),
    "__new__": (I2, "class C:\n    def __new__(cls, a): pass", f"{C}C(1, 2)", "host.api.C"),
    "inherited constructor": (I2, I1, f"{C}class P(C): pass\ndef main(): P(1, 2)", "host.api.C"),
    "constructor two files away": (
        I2,
        I1,
        {"a.py": f"{C}class A(C): pass", "use.py": "from .a import A\nclass B(A): pass\nB(1, 2)"},
        "host.api.C",
    ),
    "super().__init__": (
        I2,
        I1,
        f"{C}class P(C):\n    def __init__(self):\n        super().__init__(1, 2)\nP()",
        "host.api.C",
    ),
    "Base.__init__": (
        I2,
        I1,
        f"{C}class P(C):\n    def __init__(self):\n        C.__init__(self, 1, 2)\nP()",
        "C.__init__",
    ),
    "dataclass field": (
        f"{DATA}class C:\n    a: int\n    b: int = 0",
        f"{DATA}class C:\n    a: int\n    b: ClassVar[int] = 0",
        f"{C}C(1, b=2)",
        "'b'",
    ),
    "inherited dataclass field": (
        f"{DATA}class B:\n    a: int\n@dataclass\nclass C(B):\n    b: int = field(default=0)",
        f"{DATA}class B:\n    a: int\n@dataclass\nclass C(B):\n    b: int = field(repr=False)",
        f"{C}C(1)",
        "'b'",
    ),
    "keyword-only dataclass field": (
        f"{DATA}class C:\n    a: int\n    b: int",
        f"{DATA}class C:\n    a: int\n    _: KW_ONLY\n    b: int",
        f"{C}C(1, 2)",
        "given 2",
    ),
    "named tuple": (
        "import typing\nclass C(typing.NamedTuple):\n    a: int\n    b: int = 0",
        "import typing\nclass C(typing.NamedTuple):\n    a: int\n    b: int",
        f"{C}C(1)",
        "'b'",
    ),
    "method of a new object": (M2, M1, f"{C}C().m(1, 2)", "C.m"),
    "method of a local": (M2, M1, f"{C}def main():\n    c = C()\n    c.m(1, 2)", "C.m"),
    "method of a global": (M2, M1, f"{C}c = C()\ndef main(): c.m(1, 2)", "C.m"),
    "method of the host's own object": (
        f"{M2}\nc = C()",
        f"{M1}\nc = C()",
        "from host.api import c\ndef main(): c.m(1, 2)",
        "C.m",
    ),
    "method of a field": (
        M2,
        M1,
        f"{C}class P:\n    def __init__(self):\n        self.c = C()\n"
        "    def go(self):\n        self.c.m(1, 2)\nP().go()",
        "C.m",
    ),
    "method of an annotated parameter": (
        M2,
        M1,
        f"{C}def go(c: C):\n    c.m(1, 2)\ngo(C())",
        "C.m",
    ),
    "dropped method": (M2, "class C: pass", f"{C}def main(): C().m(1, 2)", "C.m"),
    "inherited method": (
        M2,
        M1,
        f"{C}class P(C):\n    def go(self): self.m(1, 2)\nP().go()",
        "C.m",
    ),
    "super() method": (
        M2,
        M1,
        f"{C}class P(C):\n    def m(self): super().m(1, 2)\nP().m()",
        "C.m",
    ),
    "method behind a mixin": (
        M2,
        M1,
        f"{C}class X: pass\nclass P(X, C):\n    def go(self): self.m(1, 2)\nP().go()",
        "C.m",
    ),
    "static method": (
        f"class C:\n    @staticmethod\n    {F2}",
        f"class C:\n    @staticmethod\n    {F1}",
        f"{C}C.f(1, 2)",
        "C.f",
    ),
    "class method": (
        "class C:\n    @classmethod\n    def f(cls, a, b): pass",
        "class C:\n    @classmethod\n    def f(cls, a): pass",
        f"{C}C.f(1, 2)",
        "C.f",
    ),
    "callable object": (
        M2.replace("m(", "__call__("),
        M1.replace("m(", "__call__("),
        f"{C}def main():\n    c = C()\n    c(1, 2)",
        "C.__call__",
    ),
    "singleton": (
        SINGLETON + I2.replace("C:", "C(metaclass=Once):"),
        SINGLETON + I1.replace("C:", "C(metaclass=Once):"),
        f"{C}def main(): C(1, 2)",
        "host.api.C",
    ),
    "constructor that passes everything on": (
        I2,
        I1,
        f"{C}class P(C):\n    def __init__(self, *a, **k):\n        super().__init__(*a, **k)\n"
        "P(1, 2)",
        "host.api.C",
    ),
    "method that passes everything on": (
        f"{M2}\n    def __call__(self, *a, **k): return self.m(*a, **k)",
        f"{M1}\n    def __call__(self, *a, **k): return self.m(*a, **k)",
        f"{C}def main(): C()(1, 2)",
        "C.m",
    ),
    "keyword that a constructor passes on": (
        I2,
        I1,
        f"{C}class P(C):\n    def __init__(self, own, **kw):\n        kw.setdefault('a', 1)\n"
        "        super().__init__(**kw)\nclass Q(P): pass\ndef main(): Q(own=0, b=2)",
        "'b'",
    ),
    "keyword that two constructors pass on": (
        I2,
        I1,
        f"{C}class P(C):\n    def __init__(self, **kw):\n        C.__init__(self, 1, **kw)\n"
        "class Q(P):\n    def __init__(self, *a, **kw):\n        self.c = kw.pop('c')\n"
        "        super().__init__(*a, **kw)\n"
        "class R(Q):\n    def __init__(self):\n        super().__init__(c=3, b=2)\nR()",
        "'b'",
    ),
    "keyword that a method passes on": (
        M2,
        M1,
        f"{C}class P(C):\n    def m(self, **kw):\n        return super().m(1, **kw)\nP().m(b=2)",
        "'b'",
    ),
    "keyword that the host passes on": (
        I2.replace("C:", "B:") + PASSES_UP,
        I1.replace("C:", "B:") + PASSES_UP,
        f"{C}C(b=2)",
        "'b'",
    ),
    "method beside one that its module sets": (
        f"{M2}\nsetattr(C, 'n', max)",
        f"{M1}\nsetattr(C, 'n', max)",
        f"{C}C().m(1, 2)",
        "C.m",
    ),
    "method of a class that a helper only reads": (
        f"{M2}\ndef show(cls): pass\nshow(C)",
        f"{M1}\ndef show(cls): pass\nshow(C)",
        f"{C}C().m(1, 2)",
        "C.m",
    ),
    "override that the base calls": (
        RUNS_STEP.format("1", "a"),
        RUNS_STEP.format("1, b=2", "a, b=None"),
        f"{C}class P(C):\n    def step(self, a): pass\nP().run()",
        "plugin.use.P",
    ),
    "override that the host calls": (
        DRIVES.format("1", "a"),
        DRIVES.format("1, 2", "a, b"),
        "from host.api import C, drive\nclass P(C):\n    def load_kv(self, a): pass\ndrive(P())",
        "C.load_kv",
    ),
    "override called through an annotation": (
        f"{M1}\ndef drive(c: C): c.m(1)",
        f"{M2}\ndef drive(c: C): c.m(1, 2)",
        "from host.api import C, drive\nclass P(C):\n    def m(self, a): pass\ndrive(P())",
        "C.m",
    ),
    "override that needs more": (
        RUNS_STEP.format("1, 2", "a, b"),
        RUNS_STEP.format("1", "a"),
        f"{C}class P(C):\n    def step(self, a, b): pass\nP().run()",
        "'b'",
    ),
    "new abstract method": (
        f"{ABSTRACT}    def m(self): pass",
        f"{ABSTRACT}    @abc.abstractmethod\n    def m(self): pass",
        f"{C}class P(C): pass\ndef main(): P()",
        "'m'",
    ),
}


@pytest.mark.parametrize(("fits", "skewed", "plugin", "words"), CASES.values(), ids=CASES)
def test_twins(tmp_path, fits, skewed, plugin, words):
    healthy = host_and_plugin(Venv(tmp_path / "healthy"), fits, plugin)
    assert healthy.run(RUN_PLUGIN).stderr == ""
    assert findings(healthy, "plugin") == []

    broken = host_and_plugin(Venv(tmp_path / "broken"), skewed, plugin)
    death = broken.run(RUN_PLUGIN)
    assert death.returncode == 1
    error = sole_error(findings(broken, "plugin"))
    assert error.message.startswith("plugin ")
    assert "host 2.0" in error.message
    assert words in error.message
    assert any(symptom in death.stderr for symptom in error.symptoms), death.stderr
