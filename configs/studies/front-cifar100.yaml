# How close each method comes to the true front of accuracy against parameters, on NATS-Bench CIFAR-100.
# Needs no download. Takes about a minute on 2 cores.
seeds: 100
model:
  space: NatsTopology
  evaluator:
    class_path: TableLookup
    init_args: {table: cifar100}
  minimize: params
  budget: {evaluations: 400}
methods:
  guided:
    searcher: GuidedEvolution
    budget: {evaluations: 64}
  nsga2:
    searcher: Nsga2
  random:
    searcher: RandomSearch
