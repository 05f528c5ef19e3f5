"""Resolve OmegaConf's `${a.b}` and `${..b}`. What a resolver gives, as in `${oc.env:HOME}`, is unknown."""

import re
from dataclasses import replace

from trainlint.sources.configurations.settings import Setting
from trainlint.sources.limits import MAX_SETTING_DEPTH, MAX_SETTINGS

_REFERENCE = re.compile(r"\$\{(\.*)([\w.-]+)\}")
_LONGEST_TEXT = 500  # references to references can double a text at each step


def interpolated(document: Setting) -> Setting:
    """`document` with its references resolved. Past the limits, as in a cycle, values are unknown."""
    left = 2 * MAX_SETTINGS

    def resolve(setting: Setting, parents: tuple[Setting, ...], under_way: tuple[Setting, ...]) -> Setting:
        nonlocal left
        left -= 1
        if left < 0 or len(under_way) > MAX_SETTING_DEPTH or setting in under_way:
            return replace(setting, value=...)
        inside, under_way = (*parents, setting), (*under_way, setting)
        if setting.entries:
            entries = {key: resolve(entry, inside, under_way) for key, entry in setting.entries.items()}
            return replace(setting, value=entries)
        if setting.items:
            return replace(setting, value=[resolve(item, inside, under_way) for item in setting.items])
        if "${" not in setting.text:
            return setting

        def referent(reference: re.Match[str]) -> Setting:
            way = _way_to(reference, parents)
            return resolve(way[-1], way[:-1], under_way) if way else replace(setting, value=...)

        def spelled(reference: re.Match[str]) -> str:
            value = referent(reference).value
            return str(value) if isinstance(value, (str, int, float)) else "${"

        if whole := _REFERENCE.fullmatch(setting.text):
            return referent(whole)
        text = _REFERENCE.sub(spelled, setting.text) if len(setting.text) <= _LONGEST_TEXT else "${"
        return replace(setting, value=... if "${" in text or len(text) > _LONGEST_TEXT else text)

    return resolve(document, (), ())


def _way_to(reference: re.Match[str], parents: tuple[Setting, ...]) -> tuple[Setting, ...]:
    """The settings from the top down to the one that `reference` names, or none if there is no such."""
    dots = len(reference[1])
    way = parents[: max(0, len(parents) + 1 - dots) if dots else 1]
    for key in reference[2].split("."):
        if not way or key not in way[-1].entries:
            return ()
        way += (way[-1].entries[key],)
    return way
