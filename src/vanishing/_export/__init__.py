"""Fitted models in other languages: C and ONNX, which compute them, and LaTeX and SymPy."""
