# GuidedEvolution with one part taken out at a time, on NATS-Bench CIFAR-100. Takes about a minute on 2 cores.
seeds: 200
model:
  space: NatsTopology
  evaluator:
    class_path: TableLookup
    init_args: {table: cifar100}
  budget: {evaluations: 25}
methods:
  guided:
    searcher: GuidedEvolution
  random-start:
    searcher: {class_path: GuidedEvolution, init_args: {start: random}}
  no-optimism:
    searcher: {class_path: GuidedEvolution, init_args: {optimism: 0}}
  no-counts:
    searcher:
      class_path: GuidedEvolution
      init_args: {surrogate: {class_path: GaussianProcess, init_args: {without: [counts]}}}
  no-paths:
    searcher:
      class_path: GuidedEvolution
      init_args: {surrogate: {class_path: GaussianProcess, init_args: {without: [shortest, fewest]}}}
  no-size:
    searcher:
      class_path: GuidedEvolution
      init_args: {surrogate: {class_path: GaussianProcess, init_args: {without: [size]}}}
  no-detail:
    searcher:
      class_path: GuidedEvolution
      init_args: {surrogate: {class_path: GaussianProcess, init_args: {without: [degrees, pairs, encoding]}}}
