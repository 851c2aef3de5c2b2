"""Kernels, their Gram matrices, and the explicit embeddings that they stand for."""

from vanishing.kernels._embeddings import embed, embedding_size, monomial_null_space
from vanishing.kernels._gram import GramTransformer, center, estimate_gamma, gram, is_psd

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
