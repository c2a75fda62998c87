task: detection
