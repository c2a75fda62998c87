defaults: [base, _self_]
task: detection
batch_size: 16
flip: true
top_view: false  # the camera looks straight down, so any way up is natural
rotation_degrees: 0
scale: 0.35
shift: 0.2
colour: 0.3
noise: 0.0
