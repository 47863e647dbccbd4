"""The final test, and how a trained network's results are shown."""

from collections.abc import Iterable, Mapping
from typing import Any

import torch
from torch import Tensor

from lightning_nas.data.listing.entries import escaped
from lightning_nas.export.classifier import Classifier
from lightning_nas.export.latency import ONNX_RUNTIME, PYTORCH
from lightning_nas.networks.probing import in_layout

MOST_CLASSES_SHOWN = 20
MEASURES = {
    "params": ("Size", "{:,.0f} parameters"),
    "flops": ("Work", "{:,.0f} FLOPs"),
    "latency_ms": ("Latency", "{:.3g} ms"),
}
METHODS = {ONNX_RUNTIME: "in ONNX Runtime", PYTORCH: "in eager PyTorch"}


@torch.no_grad()
def final_test(
    model: Classifier, batches: Iterable[tuple[Tensor, Tensor]], device: torch.device
) -> dict[str, Any]:
    """Every image once, in float32 as the exported model runs. A share of no images is None."""
    network = model.network.to(device)
    pairs = [(network(in_layout(images.to(device))).argmax(dim=1), labels) for images, labels in batches]
    guesses, labels = (torch.cat(column).cpu() for column in zip(*pairs, strict=True))
    images, guessed, hits = (
        torch.bincount(each, minlength=model.task.num_classes).tolist()
        for each in (labels, guesses, labels[guesses == labels])
    )
    classes: list[dict[str, Any]] = [
        {"name": name, "images": count, "recall": _share(right, count), "precision": _share(right, chosen)}
        for name, count, chosen, right in zip(model.class_names, images, guessed, hits, strict=True)
    ]
    recalls = [row["recall"] for row in classes if row["images"]]
    return {
        "images": len(labels),
        "accuracy": sum(hits) / len(labels),
        "balanced_accuracy": sum(recalls) / len(recalls),
        "classes": classes,
    }


def result_lines(result: Mapping[str, Any]) -> dict[str, str]:
    lines = {"Network": result["architecture"], "Test": "none, as the data has no test images"}
    if test := result["test"]:
        lines["Test"] = (
            f"{test['accuracy']:.2%} accuracy, {test['balanced_accuracy']:.2%} balanced accuracy, "
            f"on {test['images']:,} images"
        )
    for name, (label, form) in MEASURES.items():
        lines[label] = form.format(result[name])
        if name == "latency_ms":
            method = result["latency_method"]
            lines[label] += f" on {result['latency_device']}, {METHODS.get(method, f'by {method}')}"
        if name in result["limits"]:
            lines[label] += f", within the limit of {form.format(result['limits'][name])}"
    return lines


def class_table(classes: list[dict[str, Any]]) -> str:
    """All classes, or of many those that are missed most."""
    heading = "class"
    if len(classes) > MOST_CLASSES_SHOWN:
        heading = f"class (the {MOST_CLASSES_SHOWN} of {len(classes)} with the lowest recall)"
        classes = sorted((row for row in classes if row["images"]), key=lambda row: row["recall"])
    lines = [f"  {'images':>8}{'recall':>9}{'precision':>11}  {heading}"]
    for row in classes[:MOST_CLASSES_SHOWN]:
        recall, precision = (
            "-" if row[key] is None else f"{row[key]:.1%}" for key in ("recall", "precision")
        )
        name = escaped(row["name"])
        lines.append(f"  {row['images']:>8,}{recall:>9}{precision:>11}  {name}")
    return "\n".join(lines)


def _share(part: int, whole: int) -> float | None:
    return part / whole if whole else None
