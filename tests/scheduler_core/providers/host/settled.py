from scheduler_core.providers.host.containers.choice import StillTrying
from scheduler_core.providers.protocol import ProviderError
from scheduler_core.providers.ssh.reader import STILL_READING, STILL_TRYING
from tests.rigs.waiting import until


class Settled:
    """A reader that is asked again, as the server would, while a busy computer's trial outlasts one call."""

    def __init__(self, reader):
        self._reader = reader

    def read(self):
        return self._ask(self._reader.read, lambda inventory: [node.obstacle for node in inventory.nodes])

    def check(self):
        return self._ask(self._reader.check, lambda findings: [finding.text for finding in findings])

    @staticmethod
    def _ask(call, texts_of):
        def settled():
            try:
                answer = call()
            except ProviderError as error:
                if isinstance(error, StillTrying) or STILL_READING in str(error):
                    return None
                raise
            return not any(STILL_TRYING in text or STILL_READING in text for text in texts_of(answer)) and [answer]

        return until(settled, "the trial is over")[0]
