# NAS-EA-FA V2 with the GCN on NATS-Bench, by validation accuracy, with the thesis's parameters.
# Takes about a minute on 2 cores, once the data is there.
seed_everything: 0
model:
  space: NatsTopology
  searcher:
    class_path: NasEaFa
    init_args:
      surrogate: {class_path: GCN, init_args: {train_share: 0.3}}
      population_size: 100
      top_k: 30
      distant_h: 20
      inner_generations: 10
      iterations: 10
  evaluator:
    class_path: TableLookup
    init_args: {table: cifar10}
