import subprocess

import pytest

from scheduler_core.model.errors import InvalidInput
from scheduler_core.model.ssh_keys import clean_public_key, fingerprint, generate_key, public_key_of
from tests.programs import need

PRIVATE, PUBLIC = generate_key()


def keygen(*words):
    return subprocess.run([need("ssh-keygen"), *words], check=True, capture_output=True, text=True).stdout


@pytest.mark.parametrize("options", ["-t ed25519", "-t ecdsa", "-t ecdsa -m PKCS8", "-t rsa -b 2048 -m PEM"])
def test_keys_from_ssh_keygen_give_its_public_key_and_fingerprint(tmp_path, options):
    keygen(*options.split(), "-N", "", "-C", "at work", "-f", tmp_path / "key")
    pasted = "\ufeff" + "".join(f"  {line}\r\n" for line in (tmp_path / "key").read_text().splitlines())
    key = public_key_of(pasted)
    assert clean_public_key((tmp_path / "key.pub").read_text()) == (key, "at work")
    assert fingerprint(key) == keygen("-l", "-f", tmp_path / "key").split()[1]


def test_openssh_reads_a_generated_key(tmp_path):
    (tmp_path / "key").touch(0o600)
    (tmp_path / "key").write_text(PRIVATE)
    assert keygen("-y", "-f", tmp_path / "key").strip() == PUBLIC


@pytest.mark.parametrize("options", ["-t ed25519 -a 1", "-t ecdsa -m PEM", "-t ecdsa -m PKCS8"])
def test_a_passphrase_is_named_as_the_cause(tmp_path, options):
    keygen(*options.split(), "-N", "some words", "-f", tmp_path / "key")
    with pytest.raises(InvalidInput, match="passphrase"):
        public_key_of((tmp_path / "key").read_text())


@pytest.mark.parametrize(
    ("read", "text", "words"),
    [
        (public_key_of, PUBLIC, "is a public key"),
        (public_key_of, PRIVATE[:200], "whole file"),
        (public_key_of, "A" * 20_000, "at most 16,384"),
        (clean_public_key, PRIVATE, "is a private key"),
        (clean_public_key, PUBLIC[:-8], "damaged"),
        (clean_public_key, PUBLIC.replace("ssh-ed25519", "ssh-rsa"), "damaged"),
        (clean_public_key, f"no-pty {PUBLIC}", "no options"),
        (clean_public_key, f"{PUBLIC}\n{PUBLIC}", "one line"),
        (clean_public_key, "", "starts with its type"),
    ],
    ids=range(9),
)
def test_the_wrong_text_is_explained_without_repeating_it(read, text, words):
    with pytest.raises(InvalidInput, match=words) as refusal:
        read(text)
    assert "AAAA" not in str(refusal.value)
