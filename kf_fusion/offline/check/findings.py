"""What a check reports."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from kf_fusion.offline.config_lines import as_yaml


class Finding(NamedTuple):
    topic: str
    kind: str
    message: str  # the evidence
    settings: Mapping[str, Any] = {}  # flat parameters that mend it
    advice: str = ""  # for a fault that no parameter mends

    @property
    def fix(self) -> str:
        return as_yaml(self.settings) if self.settings else self.advice
