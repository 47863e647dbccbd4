# Short trainings first, for the time of 15 full trainings of the average cell (for cifar100, 54840 seconds).
# Needs the imported NATS-Bench archive, for its 12-epoch runs. Takes about a minute on 2 cores.
seeds: 200
model:
  space: NatsTopology
  evaluator:
    class_path: TableLookup
    init_args: {table: cifar10, short_epochs: 12}
  budget: {seconds: 27420}
methods:
  guided-short-first:
    searcher: GuidedEvolution
  random:
    searcher: RandomSearch
