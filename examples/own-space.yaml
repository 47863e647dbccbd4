# A whole space of one's own, scored without training.
# From the repository's root: lightning-nas fit --config examples/own-space.yaml
model:
  space:
    class_path: examples.plain_space.PlainSpace
    init_args: {width: 16}
  evaluator:
    class_path: Naswt
    init_args: {batch_size: 32}
  budget: {evaluations: 20}
data: CIFAR10
