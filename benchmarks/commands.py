"""Every command in a fresh process, cold (no cache) and warm (run again), with its peak memory.

    python benchmarks/commands.py

The small inputs are the embedded digits. The large ones are generated.
"""

import json
import shutil
import tempfile
from pathlib import Path

import numpy as np
from common import osr, row, table
from PIL import Image


def measure(home, line, note=""):
    (cold, peak, _), (warm, _, _) = (osr(*line.split(), cwd=home) for _ in range(2))
    row(f"`osr {line}`", note, f"{cold:.2f}", f"{warm:.2f}", f"{peak:.0f}")


def many_runs(home, count):
    """Copies of the five digits runs' results, as other methods."""
    sources = sorted(home.glob("runs/digits-*/results.json"))
    for number in range(count):
        content = json.loads(sources[number % 5].read_text())
        content["records"] = [record | {"method": f"method{number // 5}"} for record in content["records"][:3]]
        (path := home / f"runs{count}/{number}/results.json").parent.mkdir(parents=True)
        path.write_text(json.dumps(content))


def main(home):
    rng = np.random.default_rng(0)
    table("Command", "Input", "Cold (s)", "Warm (s)", "Peak (MB)")
    for line in ("--help", "list", "make-splits", "train", "evaluate --scorer mls,msp,energy", "report"):
        measure(home, line, "digits, 5 trials" * (line not in ("--help", "list")))
    for count in (1000, 10_000):
        many_runs(home, count)
        measure(home, f"report --runs runs{count}", f"{count:,} runs, 3 scorers each")
    for line in ("evaluate --scorer all", "report --out r.html", "plot roc", "bench digits/0 --method arpl"):
        measure(home, line, "digits")
    (home / "photos").mkdir()
    for number in range(1000):
        Image.fromarray(rng.integers(0, 256, (64, 64, 3), np.uint8)).save(home / f"photos/{number}.jpg")
    for line in ("calibrate digits/1", "predict digits/1 photos", "export digits/1"):
        measure(home, line, "1,000 images" if "photos" in line else "digits")
    labels = rng.integers(-1, 10, 10**6)
    rows = zip(
        rng.normal(labels >= 0).tolist(), labels.tolist(), rng.integers(0, 10, len(labels)).tolist(), strict=True
    )
    (home / "s.csv").write_text("score,label,prediction\n" + "".join(f"{a},{b},{c}\n" for a, b, c in rows))
    measure(home, "metrics s.csv", "1,000,000 scores")
    features, weight = (
        rng.standard_normal((60_000, 512), np.float32).clip(0),
        rng.standard_normal((100, 512), np.float32) / 20,
    )
    weight -= weight.mean(1, keepdims=True)
    logits = features @ weight.T
    test = {"test_logits": logits[50_000:], "test_features": features[50_000:], "test_labels": labels[:10_000]}
    train = {
        "train_logits": logits[:50_000],
        "train_features": features[:50_000],
        "train_labels": logits[:50_000].argmax(1),
    }
    np.savez(home / "o.npz", **test, **train, head_weight=weight)
    shutil.rmtree(home / "runs")
    for line in ("import --outputs o.npz", "evaluate --scorer all"):
        measure(home, line, "50,000 + 10,000 x 512, 100 classes")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
