# The field's baselines on NATS-Bench CIFAR-10, from random starts. Needs no download; about a minute on 2 cores.
seeds: 200
model:
  space: NatsTopology
  evaluator:
    class_path: TableLookup
    init_args: {table: cifar10}
  budget: {evaluations: 100}
methods:
  random:
    searcher: RandomSearch
  genetic:
    searcher:
      class_path: GeneticAlgorithm
      init_args: {population_size: 100, tournament_share: 0.2}
  regularized-evolution:
    searcher:
      class_path: RegularizedEvolution
      init_args: {population_size: 20, sample_size: 5}
  local-search:
    searcher: LocalSearch
  nas-ea-fa:
    searcher:
      class_path: NasEaFa
      init_args: {population_size: 10, top_k: 3, distant_h: 2}
