"""How the demo's usage rose and fell."""

import math
import random

# Period in hours, and the least and most it swings: the week, the day, and shorter waves that keep days from repeating.
_WAVES = ((168, 0.08, 0.14), (24, 0.08, 0.15), (12, 0.01, 0.03), (37, 0.02, 0.04), (7, 0.01, 0.02))


def demo_load(hours_ago: float, key: str) -> float:
    """Usage then, as a factor on usage now. It can be a little over 1, so cap the product at capacity."""
    return _level(hours_ago, key) / _level(0, key)


def _level(hours_ago: float, key: str) -> float:
    dice = random.Random(key)
    level = 1.0
    for period_hours, least, most in _WAVES:
        # Every wave is near its crest now. People share working hours, and the past then seldom overflows the fleet.
        crest = dice.uniform(-0.12, 0.12)
        level += dice.uniform(least, most) * math.cos(math.tau * (hours_ago / period_hours - crest))
    return level
