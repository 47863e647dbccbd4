# The genetic algorithm on NAS-Bench-101, by NASWT, with the thesis's parameters.
# Takes a few minutes on 2 cores, once the data is there.
seed_everything: 0
model:
  space: NasBench101
  searcher:
    class_path: GeneticAlgorithm
    init_args: {population_size: 100, tournament_share: 0.2, generations: 100}
  evaluator:
    class_path: Naswt
    init_args: {batch_size: 32}
  report_table: cifar10
data: CIFAR10
