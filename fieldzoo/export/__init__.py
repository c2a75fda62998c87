"""Export to ONNX and TFLite. No file is put in place before its own runtime has agreed with the source."""

from fieldzoo.export.verified import Judge, export

__all__ = ["Judge", "export"]
