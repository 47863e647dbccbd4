# How many trainings each method needs, on NAS-Bench-101.
# Every method starts from the largest of 200 random cells; try `--start random`. Takes about 3 minutes on 2 cores.
seeds: 200
start: largest
model:
  space: NasBench101
  evaluator:
    class_path: TableLookup
    init_args: {table: cifar10}
  budget: {evaluations: 300}
methods:
  guided:
    searcher: GuidedEvolution
    budget: {evaluations: 100}
  nas-ea-fa:
    searcher:
      class_path: NasEaFa
      init_args: {population_size: 50, top_k: 6, distant_h: 4}
  local-search:
    searcher: LocalSearch
  regularized-evolution:
    searcher:
      class_path: RegularizedEvolution
      init_args: {population_size: 30, sample_size: 10}
  random:
    searcher: RandomSearch
