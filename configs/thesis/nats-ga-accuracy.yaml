# The genetic algorithm on NATS-Bench, by validation accuracy, with the thesis's parameters.
# Takes seconds, once the data is there.
seed_everything: 0
model:
  space: NatsTopology
  searcher:
    class_path: GeneticAlgorithm
    init_args: {population_size: 100, tournament_share: 0.2, generations: 100}
  evaluator:
    class_path: TableLookup
    init_args: {table: cifar10}
