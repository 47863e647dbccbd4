"""From a folder of images to a prediction in onnxruntime, with no download.

    pip install scikit-learn onnxruntime
    python examples/digits/run.py

It writes into logs/digits.
"""

import json
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from PIL import Image
from sklearn.datasets import load_digits

import lightning_nas
from lightning_nas.cli import main as command

CONFIG = Path(__file__).with_name("search.yaml")
IMAGES, RUN = Path("logs/digits/images"), Path("logs/digits/run")
NAMES = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]


def write_images(count):
    """A folder for each class, as you would arrange your own."""
    digits = load_digits()
    for index, (pixels, label) in enumerate(zip(digits.images[:count], digits.target, strict=False)):
        folder = IMAGES / NAMES[label]
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray((pixels * 255 / 16).astype(np.uint8)).save(folder / f"{index:04}.png")


def predict(paths):
    """What an application does. It needs neither PyTorch nor Lightning NAS."""
    session = onnxruntime.InferenceSession(RUN / "retrain/model.onnx")
    class_names = json.loads(session.get_modelmeta().custom_metadata_map["class_names"])
    images = np.stack([np.atleast_3d(Image.open(path)) for path in paths])
    [probabilities] = session.run(None, {"images": images})
    return images, probabilities, [class_names[label] for label in probabilities.argmax(axis=1)]


def main(images=None, evaluations=12, epochs=30):
    write_images(images)
    command(["fit", f"--config={CONFIG}", f"--run_dir={RUN}", f"--model.budget.evaluations={evaluations}"])
    command(["retrain", f"--run_dir={RUN}", f"--epochs={epochs}"])

    paths = [min((IMAGES / name).glob("*.png")) for name in NAMES]
    pixels, probabilities, guesses = predict(paths)
    model = lightning_nas.load(RUN / "retrain/model.pt")
    with torch.no_grad():
        np.testing.assert_allclose(probabilities, model(torch.from_numpy(pixels)), atol=1e-5)
    assert guesses == model.predict(paths)
    print("\nonnxruntime and PyTorch agree:")
    for path, guess, row in zip(paths, guesses, probabilities, strict=True):
        print(f"  {path}: {guess} ({row.max():.0%})")


if __name__ == "__main__":
    main()
