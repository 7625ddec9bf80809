"""Seals passwords, tokens and private keys with the key in the home.

The database alone gives none of them away. Mail does not depend on this key.
"""

import os

from cryptography.fernet import Fernet, InvalidToken

from pimail.errors import PimailError
from pimail.home import Home


def create_key(home: Home) -> None:
    """Make the home's key, unless it has one."""
    try:
        descriptor = os.open(home.key_file, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    except FileExistsError:
        return
    with os.fdopen(descriptor, "wb") as file:
        file.write(Fernet.generate_key() + b"\n")
        file.flush()
        os.fsync(descriptor)


def seal(home: Home, secret: bytes) -> bytes:
    return _cipher(home).encrypt(secret)


def unseal(home: Home, sealed: bytes) -> bytes:
    try:
        return _cipher(home).decrypt(sealed)
    except InvalidToken:
        raise PimailError(
            f"{home.key_file} is not the key that sealed this secret. "
            "Put the original key back, or enter the secret again."
        ) from None


def is_valid_key(key: bytes) -> bool:
    try:
        Fernet(key.strip())
    except ValueError:
        return False
    return True


def can_unseal(key: bytes, sealed: bytes) -> bool:
    try:
        Fernet(key.strip()).decrypt(sealed)
    except InvalidToken:
        return False
    return True


def _cipher(home: Home) -> Fernet:
    try:
        return Fernet(home.key_file.read_bytes().strip())
    except (OSError, ValueError) as error:
        raise PimailError(
            f"Cannot use the key {home.key_file}: {error}. Put your copy of it back."
        ) from error
