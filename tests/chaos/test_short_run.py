import pytest

from tests.chaos.run import chaos

pytestmark = pytest.mark.slow


def test_no_machine_is_lost_doubled_or_leaked_under_one_fault_of_each_kind(tmp_path):
    broken, figures = chaos(tmp_path, launches=120, seed=1, workers=2, limit_seconds=1500)
    assert broken == {"lost": [], "doubled": [], "leaked": [], "over capacity": [], "harmed by a restore": []}
    assert figures["machines that the provider made"] > 60
    assert (figures["restore"], figures["bookings"] > 0, figures["commands run"] > 0) == (1, True, True)
    assert figures["most cards in use on a node"] == 8
    assert "Traceback" not in (tmp_path / "output.log").read_text()
