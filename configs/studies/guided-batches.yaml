# GuidedEvolution when it keeps eight devices busy. Needs no download; under a minute on 2 cores.
seeds: 200
model:
  space: NatsTopology
  evaluator:
    class_path: TableLookup
    init_args: {table: cifar10}
  budget: {evaluations: 48}
methods:
  guided-batches-of-8:
    searcher: {class_path: GuidedEvolution, init_args: {batch_size: 8}}
