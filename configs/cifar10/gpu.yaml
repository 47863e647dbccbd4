# A search by real training on CIFAR-10, on all the GPUs of this machine or job.
# It has never been run on a GPU, so its duration is unknown. The progress bar tells it after one evaluation.
seed_everything: 0
model:
  space: NatsTopology
  searcher: GuidedEvolution
  evaluator:
    class_path: Training
    init_args: {epochs: 6, soft: true}
  budget: {evaluations: 50}
data:
  class_path: CIFAR10
  init_args: {batch_size: 256}
trainer: {accelerator: gpu}
