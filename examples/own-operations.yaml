# Cells of five nodes, with a module of one's own among the operations, scored without training.
# From the repository's root: lightning-nas fit --config examples/own-operations.yaml
model:
  space:
    class_path: CellSpace
    init_args:
      nodes: 5
      cells_per_stage: 1
      operations:
        - none
        - skip
        - conv3x3
        - sep_conv5x5
        - max_pool3x3
        - {class_path: examples.gate.Gate, init_args: {reduction: 2}, name: gate}
  evaluator:
    class_path: Naswt
    init_args: {batch_size: 32}
  budget: {evaluations: 20}
  limits: {params: 200000}
data: CIFAR10
