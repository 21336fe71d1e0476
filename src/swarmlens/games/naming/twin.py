"""The naming game as the fitter of twins sees it."""

from collections.abc import Mapping

from swarmlens.circuits.circuit import Answers, Planted
from swarmlens.circuits.twin import Scope, Twin
from swarmlens.circuits.twinning import Twinning
from swarmlens.games.naming.agents import Chooser
from swarmlens.games.naming.record import NamingRecord
from swarmlens.games.naming.rules import ROLE, NamingMatch
from swarmlens.games.naming.settings import NamingSettings
from swarmlens.games.naming.views import response_model_of
from swarmlens.kit import Answer, Group, InputError, View, is_defended


class _Board:
    def __init__(self, table: NamingMatch) -> None:
        self._table = table
        self.circuit = table.circuit

    def role(self, agent: int) -> str:
        return ROLE

    def evidence(self, agent: int) -> None:
        return None

    def question(self, node: int, said: Mapping[int, Planted]) -> tuple[View, type[Answer]]:
        self._table.said = {read: words.labels for read, words in said.items()}
        view = self._table.view(node)
        return view, response_model_of(self._table.settings.words, view.fields)

    def words(self, answer: Answer) -> Planted:
        return Planted(tuple(map(self._table.settings.words.index, answer.model_dump().values())))


class _NamingTwinning(Twinning):
    game = "naming"
    fixed = ("labels", "shuffle", "prompts")

    def scope(self, settings: NamingSettings) -> Scope:
        columns = settings.columns()
        return {name: columns[name] for name in ("bandwidth", "memory", *self.fixed, "prompts_hash")}

    def labels(self, settings: NamingSettings) -> tuple[str, ...]:
        return settings.words

    def has_evidence(self, role: str) -> bool:
        return False

    def likelihood(self, settings: NamingSettings, evidence: str | None) -> None:
        return None

    def full(self, settings: NamingSettings) -> int:
        return settings.memory * settings.bandwidth

    def seat(self, twin: Twin, settings: NamingSettings) -> Chooser:
        return Chooser(twin.rule(twin.nearest(self.scope(settings), False), settings.words, None, None), settings)

    def board(self, settings: NamingSettings, group: Group, record: NamingRecord | None) -> _Board:
        if is_defended(settings) or settings.attack != "committed":
            raise InputError("a twin is fitted and checked on games with no defence or model adversary")
        return _Board(NamingMatch(settings, group))

    def said(self, record: NamingRecord) -> tuple[Answers, Mapping[int, str]]:
        return record.answers, {}


TWINNING = _NamingTwinning()
