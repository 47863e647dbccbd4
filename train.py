"""The same as the installed `lightning-nas` command: python train.py fit --config configs/quickstart.yaml"""

from lightning_nas.cli import main

if __name__ == "__main__":
    main()
