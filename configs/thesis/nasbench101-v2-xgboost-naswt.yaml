# NAS-EA-FA V2 with XGBoost on NAS-Bench-101, by NASWT, with the thesis's parameters.
# Takes under a minute on 2 cores, once the data is there.
seed_everything: 0
model:
  space: NasBench101
  searcher:
    class_path: NasEaFa
    init_args:
      surrogate: XGBoost
      population_size: 100
      top_k: 30
      distant_h: 20
      inner_generations: 10
      iterations: 10
  evaluator:
    class_path: Naswt
    init_args: {batch_size: 32}
  report_table: cifar10
data: CIFAR10
