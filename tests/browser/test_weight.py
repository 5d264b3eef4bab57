from tests.fixtures import host
from tests.rigs.page_weight import MAIN_PAGES, weigh


def test_each_main_page_is_under_300_kb_with_an_empty_cache(page_as, admin, load):
    load("lab", *(host(f"n{number}", gpus=8) for number in range(60)))
    weights = {path: weigh(page_as(admin), path) for path in MAIN_PAGES}
    assert {path: one.own_bytes for path, one in weights.items() if not 0 < one.own_bytes < 300_000} == {}


def test_plotly_comes_after_first_paint_and_only_once(page_as, admin, load):
    load("lab", host("n0", gpus=8))
    page = page_as(admin)
    first, again, without_charts = (weigh(page, path) for path in ("/", "/", "/machines/"))
    [delay_ms] = first.plotly_ms_after_first_paint
    assert delay_ms > 0
    assert first.plotly_bytes > 0
    assert again.plotly_bytes == 0
    assert without_charts.plotly_ms_after_first_paint == []
