"""Messages with content that the index cannot read, and similar ones that it can."""

import bz2
import gzip
import subprocess
from base64 import encodebytes
from random import Random

from tests.support.documents import zipped
from tests.support.samples import letter

NOISE = Random(1).randbytes(2000)
SEVEN_ZIP = b"7z\xbc\xaf\x27\x1c" + NOISE
ARMOR = "-----BEGIN PGP MESSAGE-----\n\nhQEMA5\n-----END PGP MESSAGE-----\n"


def make_message_with_file(name, data):
    return letter(attachments={name: data})


def make_unnamed_part_message(content_type, data):
    header = f"Content-Type: {content_type}\r\nContent-Transfer-Encoding: base64\r\n\r\n"
    return (
        f"From: a@x.example\r\nMessage-Id: <{len(data)}@x.example>\r\n{header}".encode()
        + encodebytes(data)
    )


def make_cms_runner(directory):
    """Return a function that encrypts or signs a small entity with OpenSSL, to DER."""
    pem_file = str(directory / "key.pem")
    request = ["req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=x"]
    files = ["-keyout", pem_file, "-out", pem_file]
    subprocess.run(["openssl", *request, *files], check=True, capture_output=True)

    def run(*options):
        command = ["openssl", "cms", "-outform", "DER", *options, pem_file]
        return subprocess.check_output(command, input=b"Content-Type: text/plain\r\n\r\nsecret")

    return run


def build_messages(temporary_directory):
    """Return the messages with unsupported content, and those without, each by name."""
    run_cms = make_cms_runner(temporary_directory)
    unsupported = {
        "7z": make_message_with_file("a.7z", SEVEN_ZIP),
        "rar that passes for text": make_message_with_file("a.rar", b"Rar!\x1a\x07\x00packed"),
        "heic": make_message_with_file("a.mp4", b"\0\0\0\x18ftypheic" + NOISE),
        "bzip2": make_message_with_file("a.bz2", bz2.compress(b"word")),
        "unknown binary": make_message_with_file("a.dwg", NOISE),
        "7z in a zip": make_message_with_file(
            "a.zip", zipped({"a.7z": SEVEN_ZIP, "b.txt": "word"})
        ),
        "binary in gzip": make_message_with_file("a.gz", gzip.compress(NOISE)),
        "armor in an attached message": make_message_with_file("a.eml", letter(body=ARMOR)),
        "armored file": make_message_with_file("a.asc", ARMOR.encode()),
        "inline PGP": letter(body=ARMOR),
        "S/MIME": make_message_with_file("smime.p7m", run_cms("-encrypt", "-aes-256-gcm")),
        "S/MIME with no name": make_unnamed_part_message(
            "application/pkcs7-mime", run_cms("-encrypt", "-aes256")
        ),
        "small part with no name": make_unnamed_part_message("application/x-any", SEVEN_ZIP),
        "body in winmail.dat": make_message_with_file(
            "winmail.dat", b"\x78\x9f\x3e\x22\0\0\x01\x0c\x80\x02\0"
        ),
    }
    supported = {
        "text": make_message_with_file("a.txt", b"word"),
        "empty file": make_message_with_file("empty", b""),
        "video": make_message_with_file("a.mp4", b"\0\0\0\x18ftypmp42" + NOISE),
        "audio in a zip": make_message_with_file("b.zip", zipped({"a.mp3": b"ID3\x03" + NOISE})),
        "signature": make_message_with_file("smime.p7s", run_cms("-sign", "-signer")),
        "opaque signature": make_message_with_file(
            "smime.p7m", run_cms("-sign", "-nodetach", "-signer")
        ),
    }
    return unsupported, supported
