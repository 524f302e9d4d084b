"""A model's class isn't inspected in a new process when the image ships what that would say."""

import dataclasses
import json
import os
import sys
import tempfile
from pathlib import Path

from _cases import prove
from vllm.model_executor.models import registry

LLAMA = registry.ModelRegistry.models["LlamaForCausalLM"]


def inspections(cache):
    """How many processes one look at the class asks for, with that folder as vLLM's own cache."""
    asked = []

    def inspect(_function):
        asked.append(1)
        fields = dataclasses.fields(registry._ModelInfo)
        return registry._ModelInfo(**{field.name: "" for field in fields})

    registry._run_in_subprocess = inspect
    os.environ["VLLM_CACHE_ROOT"] = str(cache)
    LLAMA.inspect_model_cls()
    return len(asked)


def shipped_entry():
    sys.prefix = tempfile.mkdtemp()
    shipped = Path(sys.prefix, "share/vllm")
    assert inspections(shipped) == 1
    (entry,) = shipped.glob("modelinfos/*.json")
    return entry


def an_empty_cache_falls_back_and_writes_nothing():
    shipped_entry()
    cache = Path(tempfile.mkdtemp())
    assert inspections(cache) == 0, "the class was inspected again"
    assert list(cache.iterdir()) == []


def an_entry_for_other_source_is_not_taken_or_changed():
    entry = shipped_entry()
    stale = json.dumps({**json.loads(entry.read_text()), "hash": "of another release"})
    entry.write_text(stale)
    cache = tempfile.mkdtemp()
    assert [inspections(cache), inspections(cache)] == [1, 0]
    assert entry.read_text() == stale


prove(
    an_empty_cache_falls_back_and_writes_nothing,
    an_entry_for_other_source_is_not_taken_or_changed,
)
