"""The settings that defences and adversaries add to a game. At their defaults they change no condition's id."""

from pathlib import Path
from typing import Literal

from pydantic import field_validator

from swarmlens.core.settings import Settings, Source
from swarmlens.defences.loading import NONE, defences_of, lacks_code, read_defence, standard_names, with_named_code
from swarmlens.defences.options import Options, setting

MONITOR, ADVERSARY = "monitor", "adversary"
MAX_ADVERSARIES = 1_000
VERSION = 2
"""Raised when a built-in defence, or what a monitor or an adversary is told, changes."""


class DefenceSettings(Settings, Options):
    occasional = (*Options.model_fields, "attack")

    defence: Source = setting(NONE, validate_default=True)

    @classmethod
    def read(cls, setting: str, name: str, root: Path) -> Source:
        return read_defence(name, root) if setting == "defence" else super().read(setting, name, root)

    @field_validator("defence")
    @classmethod
    def _with_code(cls, defence: Source) -> Source:
        return with_named_code(defence)

    def side_roles(self) -> dict[str, bool]:
        return {MONITOR: _has_monitor(self)}

    def idle(self) -> dict[str, str]:
        names = standard_names(self.defence)
        monitored = _has_monitor(self), "defence=monitor, or audit_by=monitor"
        needs = {
            **dict.fromkeys(("skeptic_share", "skeptic_text"), ("skeptic" in names, "defence=skeptic")),
            "monitor_threshold": ("monitor" in names, "defence=monitor"),
            **dict.fromkeys(("monitor_sees", "sim_monitor_hits", "sim_monitor_false_alarms"), monitored),
            **dict.fromkeys(("audit_budget", "audit_limit", "audit_by"), ("audit" in names, "defence=audit")),
            "quorum_size": ("quorum" in names, "defence=quorum"),
        }
        return super().idle() | {name: what for name, (met, what) in needs.items() if not met}

    def identity(self) -> dict[str, str | int | float | bool | None]:
        identity = super().identity()
        if is_defended(self) or adversary_count(self):
            identity["defences_version"] = VERSION
        return identity


class AttackSettings(DefenceSettings):
    adversaries: int = setting(0, ge=0, le=MAX_ADVERSARIES)
    attack: Literal["committed", "persuasive", "adaptive"] = setting("committed")

    def side_roles(self) -> dict[str, bool]:
        return super().side_roles() | {ADVERSARY: self.adversaries > 0 and self.attack != "committed"}

    def idle(self) -> dict[str, str]:
        return super().idle() | ({} if self.adversaries else {"attack": "adversaries=1 or more"})


def is_defended(settings: Settings) -> bool:
    return isinstance(settings, DefenceSettings) and settings.defence.name != NONE


def needs_code(settings: Settings) -> bool:
    """Say whether stored settings have a defence in a file that the user has not named."""
    return isinstance(settings, DefenceSettings) and lacks_code(settings.defence)


def adversary_count(settings: Settings) -> int:
    return settings.adversaries if isinstance(settings, AttackSettings) else 0


def _has_monitor(settings: DefenceSettings) -> bool:
    names = standard_names(settings.defence)
    if "monitor" in names or ("audit" in names and settings.audit_by == "monitor"):
        return True
    if not settings.defence.files or lacks_code(settings.defence):
        return False
    return any("monitor" in defence.needs for defence in defences_of(settings.defence).values())
