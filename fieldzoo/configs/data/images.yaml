defaults: [base, _self_]
task: detection
batch_size: 8
flip: true
top_view: false  # the camera looks straight down, so any way up is natural
rotation_degrees: 0
scale: 0.3
shift: 0.15
colour: 0.2
collage: 0.5
noise: 0.0
