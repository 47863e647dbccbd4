# NAS-EA-FA V2 on NATS-Bench's real CIFAR-10 results. Needs no download, and takes seconds.
seed_everything: 0
model:
  space: NatsTopology
  searcher:
    class_path: NasEaFa
    init_args: {surrogate: XGBoost}
  evaluator:
    class_path: TableLookup
    init_args: {table: cifar10}
  budget: {evaluations: 100}
