task: image_classes
