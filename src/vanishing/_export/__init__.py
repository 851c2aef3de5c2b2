"""Fitted models in other languages: SymPy, LaTeX, C and ONNX."""
