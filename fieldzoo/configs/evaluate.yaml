defaults: [quiet, _self_]
checkpoint: ???
data:
  root: ???
output: null  # a JSON file
false_alarms_per_hour: null  # set each class's threshold for this rate
save_model: null  # write a copy of the model with thresholds chosen on this data
