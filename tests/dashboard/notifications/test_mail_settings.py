import pytest

from dashboard.notifications.mail_settings import MailServer, mail_server

SENDER = "nodeyard@example.org"


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        (" SMTP://Mail.example.org/ ", {"port": 25}),
        ("smtp+ssl://mail.example.org", {"port": 465, "use_ssl": True}),
        ("smtp+tls://mail.example.org:2525", {"port": 2525, "use_tls": True}),
        ("smtp://ci@example.org:a+b%2F@mail.example.org", {"port": 25, "user": "ci@example.org", "password": "a+b/"}),
    ],
)
def test_an_address_is_read_as_people_type_it(url, expected):
    assert mail_server(url, f" {SENDER} ") == MailServer("mail.example.org", sender=SENDER, **expected)


@pytest.mark.parametrize(
    "url",
    ["mail.example.org:25", "smtp://", "smtps://host", "smtp://ci:secret/@host", "smtp://[", "smtp://host?tls=1"],
)
def test_a_bad_address_is_explained_without_its_password(url):
    with pytest.raises(SystemExit, match="NODEYARD_EMAIL_URL is not a mail server's address") as caught:
        mail_server(url, SENDER)
    assert "secret" not in str(caught.value)


@pytest.mark.parametrize("sender", ["", "Nodeyard", "a@example.org, b@example.org"])
def test_a_server_needs_one_sender(sender):
    with pytest.raises(SystemExit, match="NODEYARD_EMAIL_FROM must be"):
        mail_server("smtp://mail.example.org", sender)
