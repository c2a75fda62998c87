"""Our own networks. Importing this package registers them."""

from fieldzoo.zoo.networks import cnn, image_cnn, mlp, yolov3

__all__ = ["cnn", "image_cnn", "mlp", "yolov3"]
