"""Holds the server's flags against the features that the image's report lists."""

from collections.abc import Iterator

from bakeproof.core.support import FeatureStatus
from bakeproof.core.text import nearest
from bakeproof.doctor.launch import KV_TRANSFER, STRUCTURED_OUTPUTS, Launch
from bakeproof.doctor.result import Result, Topic
from bakeproof.doctor.stored_report import StoredReport

_BACKENDS = ("--distributed-executor-backend", "--data-parallel-backend")
# Each flag that names a feature, with its group, and the flag that brings in others of its kind.
_NAMING_FLAGS = (
    ("--load-format", "load-format", ""),
    ("--tool-call-parser", "tool-parser", "--tool-parser-plugin"),
    ("--reasoning-parser", "reasoning-parser", "--reasoning-parser-plugin"),
    ("--guided-decoding-backend", "structured-output", ""),
)


def check_features(launch: Launch, stored: StoredReport) -> list[Result]:
    results = []
    for name, source, plugin in dict.fromkeys(_asked_for(launch)):
        topic = Topic("feature", name, source)
        if plugin:
            results.append(topic.skipped(f"it may come from {plugin}, which is not loaded"))
        else:
            results.append(check_feature(topic, stored))
    return results


def _asked_for(launch: Launch) -> Iterator[tuple[str, str, str]]:
    """Each feature, the flag that asks for it, and the setting that may supply it from outside."""
    for connector in launch.connectors:
        own_module = "kv_connector_module_path"
        plugin = own_module if connector.settings.get(own_module) else ""
        yield f"connector:{connector.name}", KV_TRANSFER, plugin
    for flag, group, plugin in _NAMING_FLAGS:
        value = launch.flag(flag).lower() if group == "load-format" else launch.flag(flag)
        if value and (group, value) != ("structured-output", "auto"):
            yield f"{group}:{value}", flag, plugin if plugin in launch.flags else ""
    if (backend := launch.structured_outputs.get("backend", "auto")) != "auto":
        yield f"structured-output:{backend}", STRUCTURED_OUTPUTS, ""
    yield from (("ray", flag, "") for flag in _BACKENDS if launch.flag(flag) == "ray")


def check_feature(topic: Topic, stored: StoredReport) -> Result:
    """`topic.subject` is the feature's name."""
    group, _, member = topic.subject.partition(":")
    feature = stored.features.get(topic.subject) or stored.features.get(group)
    if feature is None:
        members = stored.members(group)
        if not members:
            return topic.skipped(f"the features aren't known: {stored.absence}")
        if not stored.lists_plugins:
            return topic.skipped("vLLM lacks it, and its plugins didn't load in the image's check")
        guess = nearest(member, members)
        hint = f"did you mean {guess}?" if guess else f"take one of {', '.join(members)}"
        return stored.fault(topic, "unknown", "this image's vLLM has none of that name", hint)
    if feature.status is FeatureStatus.WORKS:
        return topic.ok(feature.reason)
    if feature.status is FeatureStatus.NOT_CHECKED:
        return topic.skipped(feature.reason)
    status = feature.status.value
    hint = f'build the image with "{topic.subject}" in `[require] features`, or choose another'
    return stored.fault(topic, status, f"{status} in this image: {feature.reason}", hint)
