"""Search by meaning: the model that turns passages into vectors, and the step that stores them."""

import os
import shlex
import sys
import warnings
from functools import cache
from importlib.util import find_spec
from textwrap import wrap
from typing import Any, Self

from pimail import logs
from pimail.errors import UsageError
from pimail.home import Home
from pimail.store import meaning as store
from pimail.store.database import Connection
from pimail.store.indexing import turn

PASSAGE = 500  # characters: about the 128 tokens that small models are trained on
OPENING = 200
BATCH = 16  # pieces
HUB_TIMEOUT_VARIABLES = ("HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT")
MAX_HUB_TIMEOUT_SECONDS = 2_000_000  # epoll_wait(2) takes milliseconds as a 32-bit int: 24.8 days.


def require_meaning(db: Connection) -> None:
    """Say all that must be installed, at once."""
    lacking = []
    if find_spec("fastembed") is None:
        install = f"{shlex.quote(sys.executable)} -m pip install fastembed"
        lacking.append(f"Search by meaning needs pimail's `meaning` extra. Run: {install}")
    try:
        store.require_extension(db)
    except UsageError as error:
        lacking.append(str(error))
    if lacking:
        raise UsageError("\n".join(lacking))


def clamp_hub_timeouts() -> None:
    """Limit HUB_TIMEOUT_VARIABLES to MAX_HUB_TIMEOUT_SECONDS, before huggingface_hub is imported.

    Its HTTP client passes them to selectors.select(), which raises OverflowError on larger values.
    """
    for variable in HUB_TIMEOUT_VARIABLES:
        value = os.environ.get(variable)
        if value is None:
            continue
        try:
            seconds = int(value)
        except ValueError:
            raise UsageError(f"{variable} must be an integer, in seconds, not {value!r}.") from None
        os.environ[variable] = str(min(seconds, MAX_HUB_TIMEOUT_SECONDS))


@cache
def load_model(home: Home, name: str) -> Any:
    """The model is downloaded into the home when it is first used."""
    clamp_hub_timeouts()
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType

    if name.lower() not in {one["model"].lower() for one in TextEmbedding.list_supported_models()}:
        # Any other name is a sentence-transformers model on Hugging Face, with onnx/model.onnx.
        TextEmbedding.add_custom_model(name, PoolingType.MEAN, True, ModelSource(hf=name), dim=0)
    try:
        with warnings.catch_warnings(action="ignore"):  # notes for those who upgrade fastembed
            folder = os.environ.get("FASTEMBED_CACHE_PATH", str(home.path / "models"))
            return TextEmbedding(name, cache_dir=folder, threads=1)
    except Exception as error:
        raise UsageError(f"The model {name} could not be loaded: {error}") from error


class Embedder:
    def __init__(self, db: Connection, home: Home) -> None:
        require_meaning(db)
        self._db, self._name = db, home.settings.index.model
        self._model = load_model(home, self._name)
        with turn(db):
            if not (current := store.current_model(db)) or current.name != self._name:
                (probe,) = self._model.passage_embed([""])
                store.adopt_model(db, self._name, len(probe))

    @classmethod
    def if_ready(cls, db: Connection, home: Home) -> Self | None:
        """For the daemon, which goes on indexing words whatever meaning lacks."""
        try:
            return cls(db, home) if home.settings.index.meaning else None
        except UsageError as error:
            logs.warning("no search by meaning", reason=error)
            return None

    def step(self) -> int:
        with turn(self._db):
            if not (texts := store.pending(self._db, self._name, BATCH)):
                return 0
            passages = [(text, passage) for text in texts for passage in _passages(text)]
            vectors = self._model.passage_embed(
                [f"{text.subject[:OPENING]}\n{passage}" for text, passage in passages], batch_size=8
            )
            rows = [
                (text.piece, passage[:OPENING], vector.tolist())
                for (text, passage), vector in zip(passages, vectors, strict=True)
            ]
            store.store_vectors(self._db, rows, texts[-1].piece)
            return len(texts)


def _passages(text: store.Text) -> list[str]:
    return wrap(" ".join(text.text.split()), PASSAGE) or ([""] if text.subject else [])
