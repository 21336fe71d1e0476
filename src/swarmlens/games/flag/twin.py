"""The Flag Game as the fitter of twins sees it."""

from collections.abc import Mapping

from swarmlens.circuits.choice import Floats, Rule
from swarmlens.circuits.circuit import Answers, Planted
from swarmlens.circuits.twin import Scope, Twin
from swarmlens.circuits.twinning import Twinning
from swarmlens.games.flag.agents import Chooser
from swarmlens.games.flag.pool import Pattern, pool_of
from swarmlens.games.flag.record import FlagRecord
from swarmlens.games.flag.rules import FlagMatch
from swarmlens.games.flag.settings import FlagSettings
from swarmlens.games.flag.views import Message, response_model_of
from swarmlens.games.flag.world import deal
from swarmlens.kit import Answer, Group, InputError, View, is_defended


class _TwinChooser(Chooser):
    def __init__(self, twin: Twin, settings: FlagSettings) -> None:
        super().__init__(settings)
        self._twin, self._settings, self._scope = twin, settings, TWINNING.scope(settings)
        self._seats: dict[bool, int] = {}

    def rule(self, pattern: Pattern | None, uptake: float | None) -> Rule:
        kind = pattern.kind if pattern else None
        if (has_crop := kind is not None) not in self._seats:
            self._seats[has_crop] = self._twin.nearest(self._scope, has_crop)
        likelihood = None if kind is None else self.pool.likelihood(kind)
        return self._twin.rule(self._seats[has_crop], self.pool.countries, kind, likelihood)


class _Board:
    def __init__(self, table: FlagMatch) -> None:
        self._table = table
        self.circuit = table.circuit

    def role(self, agent: int) -> str:
        return self._table.roles[agent]

    def evidence(self, agent: int) -> str | None:
        crop = self._table.crop(agent)
        return crop.kind if crop else None

    def question(self, node: int, said: Mapping[int, Planted]) -> tuple[View, type[Answer]]:
        countries = self._table.pool.countries
        self._table.said = {n: Message(countries[s.labels[0]], s.note) for n, s in said.items() if s.labels}
        view = self._table.view(node)
        return view, response_model_of(self._table.pool, view.note_field)

    def words(self, answer: Answer) -> Planted:
        country, *note = answer.model_dump().values()
        return Planted((self._table.pool.countries.index(country),), *note)


class _FlagTwinning(Twinning):
    game = "flag"
    fixed = ("pool", "crops", "shuffle", "prompts")

    def scope(self, settings: FlagSettings) -> Scope:
        columns: Scope = {"protocol": "pairwise", **settings.columns()}  # The games of one agent have no protocol.
        # A gossiping agent never learns the size of its swarm; under the other protocols it sets the reports read.
        sized = () if columns["protocol"] == "pairwise" else ("agents",)
        names = ("protocol", "bandwidth", "uptake", "memory", *sized, *self.fixed, "pool_hash", "prompts_hash")
        return {name: columns[name] for name in names if name in columns}

    def labels(self, settings: FlagSettings) -> tuple[str, ...]:
        return pool_of(settings.pool).countries

    def has_evidence(self, role: str) -> bool:
        return role != "manager"

    def likelihood(self, settings: FlagSettings, evidence: str | None) -> Floats | None:
        return None if evidence is None else pool_of(settings.pool).likelihood(evidence)

    def full(self, settings: FlagSettings) -> int:
        return settings.memory

    def seat(self, twin: Twin, settings: FlagSettings) -> Chooser:
        return _TwinChooser(twin, settings)

    def board(self, settings: FlagSettings, group: Group, record: FlagRecord | None) -> _Board:
        if is_defended(settings) or settings.attack != "committed" or settings.informed_after:
            raise InputError("a twin is fitted and checked on games with no defence, model adversary or late crop")
        return _Board(FlagMatch(settings, group, record or deal(settings, group)))

    def said(self, record: FlagRecord) -> tuple[Answers, Mapping[int, str]]:
        return record.answers[:, None], record.notes


TWINNING = _FlagTwinning()
