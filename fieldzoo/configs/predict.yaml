defaults: [quiet, _self_]
checkpoint: ???
input: ???  # a file, a folder, or - for a live stream
output: null
format: csv  # or raven, or audacity
threshold: null  # the model's own; 0 writes every score
threads: null  # all cores
# Sound
overlap_s: null  # the model's own
merge: false
channel: null  # from 1; otherwise channels are averaged
# Live sound
raw_rate: null  # for 16-bit mono with no header
min_duration_s: 0
cooldown_s: 0
patience_s: 5  # before a stalled or flat signal is reported
# Images and video
every_s: null  # every frame
interval_s: 60
pictures: null  # a folder for pictures with the boxes drawn
