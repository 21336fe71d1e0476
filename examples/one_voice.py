"""A defence of your own. It needs nothing from a game: swarmlens run GAME --set defence=none,./one_voice.py"""

from swarmlens.kit import Defence, withhold


class OneVoice(Defence):
    """A reader is shown what an agent says only once, however often that agent repeats it."""

    def screen(self, inbox, desk):
        said, repeats = [], {}
        for message in inbox.messages:
            gist = (message.sender, message.claims or (message.words, message.acts))
            if gist in said:
                repeats[message] = withhold(f"{message.sender} has said this before")
            said.append(gist)
        return repeats
