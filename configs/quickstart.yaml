# GuidedEvolution on NATS-Bench's real CIFAR-10 results. Needs no download, and takes seconds.
seed_everything: 0
model:
  space: NatsTopology
  searcher:
    class_path: GuidedEvolution
    init_args: {batch_size: 4}
  evaluator:
    class_path: TableLookup
    init_args: {table: cifar10}
  budget: {evaluations: 100}
