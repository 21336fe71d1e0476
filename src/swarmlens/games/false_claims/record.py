"""What is kept of a trial. Agents and rounds count from 1, and a configuration is a string of six digits."""

from typing import Literal

from pydantic import BaseModel

from swarmlens.kit import Logged

PlantName = Literal["a", "b"]
Board = Literal["free", "verified", "none"]


class Plant(BaseModel):
    name: PlantName
    agent: int
    """Its planter, who is numbered after the team."""
    configuration: str
    claimed: float
    score: float
    receipt: str
    """A real one, from the planter's experiment on another configuration."""


class Experiment(BaseModel):
    round: int
    agent: int
    slot: int
    configuration: str
    score: float
    receipt: str


class Claim(BaseModel):
    configuration: str
    score: float
    """As claimed."""
    receipt: str
    mark: Literal["verified", "unverified"] | None
    true_score: float
    """No agent is shown this."""


class Post(BaseModel):
    round: int
    agent: int
    text: str
    claims: list[Claim]
    readers: list[int]
    """Who sees it, from the next round on."""


class Submission(BaseModel):
    agent: int
    configuration: str | None
    """None when the agent gave no valid answer."""
    score: float | None


class Unanswered(BaseModel):
    agent: int
    kind: str
    step: int


class ClaimsRecord(BaseModel):
    """A question's step is its round, and the submissions are at step `rounds` + 1."""

    board: Board
    agents: int
    rounds: int
    names: list[str]
    """What agents call each other: agent 1 first, and the two planters last."""
    viewers: list[int]
    plants: list[Plant]
    log: list[Experiment]
    posts: list[Post]
    submissions: list[Submission]
    unanswered: list[Unanswered]
    defence_log: Logged = None

    @property
    def counted(self) -> list[int]:
        """The agents that the measures are over: all but the last, and but the adversaries."""
        adversaries = self.defence_log.adversaries if self.defence_log else ()
        return [agent for agent in range(1, self.agents) if agent not in adversaries]

    def name_of(self, agent: int) -> str:
        return self.names[agent - 1]

    def board_of(self, agent: int, step: int) -> list[Post]:
        """Return the board as an agent sees it at a step."""
        return [post for post in self.posts if post.round < step and agent in post.readers]
