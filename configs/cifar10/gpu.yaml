# A search by real training on CIFAR-10, on all the GPUs of this machine or job.
seed_everything: 0
model:
  space: NatsTopology
  searcher: GuidedEvolution
  evaluator:
    class_path: Training
    init_args: {epochs: 6}
  budget: {evaluations: 50}
data:
  class_path: CIFAR10
  init_args: {batch_size: 256}
trainer: {accelerator: gpu}
