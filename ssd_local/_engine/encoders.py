"""The public classes for embeddings and reranking."""

from collections.abc import Iterable
from typing import Unpack

import numpy as np
from numpy.typing import NDArray

from .._closing import Closing
from .._encoding.encoder import Encoder, Pooling
from .._encoding.texts import Text
from .._errors import quoted
from .._models import ModelName
from .._options import EncoderOptions
from .._progress import OnProgress


class _Model(Closing):
    def __init__(self, encoder: Encoder) -> None:
        self._encoder = encoder
        self.model_path = str(encoder.path)
        self.ctx_size = encoder.context
        """The most tokens of one text, with those that the model adds."""

    def close(self) -> None:
        """Frees the model. A call in progress raises."""
        self._encoder.close()


class Embedder(_Model):
    """A model that turns texts into vectors. `model` is a GGUF file or a Hugging Face repository.

    `pooling` replaces the way in which the file makes one vector of a text's tokens. Any thread may
    call it, and the calls take turns.
    """

    def __init__(
        self,
        model: ModelName,
        *,
        pooling: Pooling | None = None,
        on_progress: OnProgress | None = None,
        **options: Unpack[EncoderOptions],
    ) -> None:
        if pooling not in (None, "mean", "cls", "last"):
            raise ValueError(f"pooling must be 'mean', 'cls' or 'last', not {quoted(pooling)}")
        super().__init__(Encoder(model, options, on_progress, pooling))
        self.dimensions = self._encoder.width

    def embed(
        self,
        texts: str | Iterable[Text],
        *,
        truncate: bool = False,
        normalize: bool = True,
        dimensions: int | None = None,
    ) -> NDArray[np.float32]:
        """Returns a row for each text or list of token ids, or one vector for a lone string.

        A text that is too long raises `PromptError`, unless `truncate` is set. `dimensions` keeps
        only the first few, which suits a model that was trained for that.
        """
        listed = [texts] if isinstance(texts, str) else texts
        inputs = self._encoder.texts.singles(listed, "texts", truncate)
        rows = self._encoder.vectors(inputs, normalize, dimensions)
        return rows[0] if isinstance(texts, str) else rows

    def encode(self, text: str, *, truncate: bool = False) -> list[int]:
        """The tokens that the model would read for this text."""
        return self._encoder.texts.single(text, "The text", truncate).tokens


class Reranker(_Model):
    """A model that scores documents for a query. It is named and called as an `Embedder` is."""

    def __init__(
        self,
        model: ModelName,
        *,
        on_progress: OnProgress | None = None,
        **options: Unpack[EncoderOptions],
    ) -> None:
        super().__init__(Encoder(model, options, on_progress, "rank"))

    def score(
        self, query: str, documents: Iterable[str], *, truncate: bool = False
    ) -> NDArray[np.float32]:
        """Returns the model's own score for each document, in their order. Higher is better.

        A pair that is too long raises `PromptError`, unless `truncate` is set.
        """
        if isinstance(documents, str):
            raise ValueError("documents must be a list of strings, not one string")
        return self._encoder.scores(self._encoder.texts.pairs(query, documents, truncate))
