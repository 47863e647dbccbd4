# A small search on scikit-learn's handwritten digits. run.py writes the images and gives their folder.
seed_everything: 0
model:
  space:
    class_path: NatsTopology
    init_args: {width: 16, cells_per_stage: 2}
  evaluator:
    class_path: Training
    init_args: {epochs: 3, cells_per_stage: 1}
  budget: {evaluations: 12}
  limits: {params: 100000}
data:
  class_path: ImageFolder
  # A mirrored digit is no digit.
  init_args: {root: logs/digits/images, batch_size: 64, flip: false, shift: 1}
trainer: {devices: 1}
