# The thesis's experiments on NATS-Bench, at 500 paid evaluations each, beside random search.
# Takes an hour or two on 2 cores, nearly all of it for NASWT. `--only` runs some of the methods.
seeds: 10
model:
  space: NatsTopology
  evaluator:
    class_path: TableLookup
    init_args: {table: cifar10}
  budget: {evaluations: 500}
data: CIFAR10
methods:
  random:
    searcher: RandomSearch
  ga:
    searcher: &ga
      class_path: GeneticAlgorithm
      init_args: {population_size: 100, tournament_share: 0.2}
  ga-100-generations:
    searcher:
      class_path: GeneticAlgorithm
      init_args: {population_size: 100, tournament_share: 0.2, generations: 100}
    budget: {evaluations: null}
  v2-xgboost:
    searcher: &v2
      class_path: NasEaFa
      init_args: {surrogate: XGBoost, population_size: 100, top_k: 30, distant_h: 20}
  v2-gcn:
    searcher:
      class_path: NasEaFa
      init_args:
        surrogate: {class_path: GCN, init_args: {train_share: 0.3}}
        population_size: 100
        top_k: 30
        distant_h: 20
  ga-naswt-32:
    searcher: *ga
    evaluator: {class_path: Naswt, init_args: {batch_size: 32}}
  v2-naswt-32:
    searcher: *v2
    evaluator: {class_path: Naswt, init_args: {batch_size: 32}}
  ga-naswt-64:
    searcher: *ga
    evaluator: {class_path: Naswt, init_args: {batch_size: 64}}
  v2-naswt-64:
    searcher: *v2
    evaluator: {class_path: Naswt, init_args: {batch_size: 64}}
  ga-naswt-128:
    searcher: *ga
    evaluator: {class_path: Naswt, init_args: {batch_size: 128}}
  v2-naswt-128:
    searcher: *v2
    evaluator: {class_path: Naswt, init_args: {batch_size: 128}}
