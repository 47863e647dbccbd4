# A search by real training on CIFAR-10, with no benchmark table, sized for a laptop.
# Takes 12 to 15 minutes on 2 cores with bf16. With large cells or a slower machine, wall_time ends it.
seed_everything: 0
model:
  space: NatsTopology
  searcher:
    class_path: GuidedEvolution
    init_args: {batch_size: 2}
  evaluator:
    class_path: Training
    init_args: {epochs: 2, image_size: 16, cells_per_stage: 3, soft: true}
  budget: {evaluations: 48, wall_time: "0:14:30"}
data:
  class_path: CIFAR10
  init_args: {train_images: 32000, val_images: 10000}
# Networks this small keep two cores busier as two ranks than as two threads.
trainer: {accelerator: cpu, devices: 2}
