defaults: [quiet, _self_]
input: ???  # a video, or a folder of them
output: ???  # a folder
every_s: 10
