# From the repository's root: lightning-nas fit --config examples/own-surrogate.yaml. Takes seconds.
model:
  space: NatsTopology
  searcher:
    class_path: NasEaFa
    init_args: {surrogate: examples.ridge.Ridge}
  evaluator: TableLookup
  budget: {evaluations: 100}
