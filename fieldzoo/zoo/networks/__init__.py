"""Our own networks. Importing this package registers them."""

from fieldzoo.zoo.networks import cnn, mlp, yolov3

__all__ = ["cnn", "mlp", "yolov3"]
