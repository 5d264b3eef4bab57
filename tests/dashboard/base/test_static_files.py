import gzip
import zlib

import pytest
from django.templatetags.static import static

from dashboard.base.static_files import plotly_url

GZIP = {"Accept-Encoding": "gzip, br"}


def test_a_file_is_kept_for_good_only_under_its_checksum(client, settings):
    checksum = zlib.crc32((settings.ASSETS_DIR / "static/base/tokens.css").read_bytes())
    assert static("base/tokens.css") == f"/static/base/tokens.css?v={checksum:x}"
    assert "immutable" in client.head(static("base/tokens.css"))["Cache-Control"]
    assert client.head("/static/base/tokens.css")["Cache-Control"] == "no-cache"


def test_scripts_and_styles_are_compressed(client, settings):
    original = (settings.ASSETS_DIR / "static/base/controls.css").read_bytes()
    packed = client.get(static("base/controls.css"), headers=GZIP)
    assert gzip.decompress(packed.content) == original
    assert int(packed["Content-Length"]) == len(packed.content)
    assert client.get(static("base/controls.css")).content == original


def test_plotly_is_compressed_for_browsers_that_accept_it(client):
    plain, packed = client.get(plotly_url()), client.get(plotly_url(), headers=GZIP)
    assert b"plotly.js" in plain.content[:200]
    assert gzip.decompress(packed.content) == plain.content
    assert "immutable" in packed["Cache-Control"]


@pytest.mark.parametrize("path", ["/static/plotly-0.1.min.js", "/static/plotly/datasets/iris.csv.gz"])
def test_nothing_else_of_plotly_is_served(client, db, path):
    assert client.get(path).status_code == 404


def test_pages_are_compressed(client, db):
    assert b"Sign in" in gzip.decompress(client.get("/accounts/login/", headers=GZIP).content)
