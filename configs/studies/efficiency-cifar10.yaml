# How many trainings each method needs, on NATS-Bench CIFAR-10. Needs no download.
# Every method starts from the largest of 200 random cells; try `--start random`. Takes about 2 minutes on 2 cores.
seeds: 200
start: largest
model:
  space: NatsTopology
  evaluator:
    class_path: TableLookup
    init_args: {table: cifar10}
  budget: {evaluations: 100}
methods:
  guided:
    searcher: GuidedEvolution
  nas-ea-fa:
    searcher:
      class_path: NasEaFa
      init_args: {population_size: 10, top_k: 3, distant_h: 2}
  local-search:
    searcher: LocalSearch
  regularized-evolution:
    searcher:
      class_path: RegularizedEvolution
      init_args: {population_size: 20, sample_size: 5}
  random:
    searcher: RandomSearch
