"""Kernels, their Gram matrices, and the explicit embeddings that they stand for."""

from vanishing.kernels._embeddings import embed, embedding_size
from vanishing.kernels._gram import center, estimate_gamma, gram, is_psd
from vanishing.kernels._null_space import monomial_null_space
from vanishing.kernels._transformer import GramTransformer

__all__ = [
    "GramTransformer",
    "center",
    "embed",
    "embedding_size",
    "estimate_gamma",
    "gram",
    "is_psd",
    "monomial_null_space",
]
