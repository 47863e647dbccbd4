# Adds Optuna's samplers to an efficiency study. From the repository's root, after `pip install optuna`:
#   lightning-nas study --config configs/studies/efficiency-cifar10.yaml --config benchmarks/optuna.yaml --run_dir D
methods:
  optuna-tpe:
    searcher: benchmarks.optuna_searchers.Tpe
  optuna-gp:
    searcher: benchmarks.optuna_searchers.Gp
