# From the repository's root: lightning-nas fit --config examples/own-searcher.yaml. Takes seconds.
model:
  space: NatsTopology
  searcher:
    class_path: examples.annealing.Annealing
    init_args: {temperature: 0.02}
  evaluator: TableLookup
  budget: {evaluations: 100}
