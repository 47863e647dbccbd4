# The front of NAS-Bench-Macro, which has only test accuracy. In this folder:
#   python macro.py nas-bench-macro.parquet macro.parquet && lightning-nas study --config macro.yaml
seeds: 100
model:
  space:
    class_path: macro.Macro
    init_args: {table: macro.parquet}
  evaluator:
    class_path: TableLookup
    init_args: {table: macro.parquet, fitness: test_accuracy}
  minimize: params
  budget: {evaluations: 400}
methods:
  guided: {searcher: GuidedEvolution, budget: {evaluations: 50}}
  nsga2: {searcher: Nsga2}
  random: {searcher: RandomSearch}
