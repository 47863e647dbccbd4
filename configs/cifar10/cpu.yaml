# A search by real training on CIFAR-10, with no benchmark table, sized for a laptop.
# Takes about 8 minutes on 2 cores with bf16. On slower machines wall_time ends it first.
seed_everything: 0
model:
  space: NatsTopology
  searcher: GuidedEvolution
  evaluator:
    class_path: Training
    init_args: {epochs: 2, cells_per_stage: 1}
  budget: {evaluations: 16, wall_time: "0:14:00"}
data:
  class_path: CIFAR10
  # Two epochs are too few to gain from shifted images.
  init_args: {train_images: 25000, val_images: 5000, batch_size: 64, shift: 0}
