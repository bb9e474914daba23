"""Hugging Face's BERT, set up as a careful user would: bfloat16, fused attention and AdamW, and padding by batch.

Usage: python -m peers.hf_bert SET [--seed 0] [--epochs 3] [--max-len 32] [--pretrained NAME] [--no-cudnn]

On a recent GPU torch prefers cuDNN's attention, which makes a plan for each new shape. `no-cudnn` turns it off.
"""

import argparse
from pathlib import Path
from typing import Any

import torch
import transformers

from peers import by_length
from peers.rows import Predict, Rows, print_accuracy, read

BATCH_SIZE = 32
DEVICE, PREDICTION_BATCH = ("cuda", 512) if torch.cuda.is_available() else ("cpu", 64)
transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()


def logits(model: Any, tokenizer: Any, texts: list[str], cudnn: bool) -> torch.Tensor:
    torch.backends.cuda.enable_cudnn_sdp(cudnn)
    return model(**tokenizer(texts, padding=True, truncation=True, return_tensors="pt").to(DEVICE)).logits.float()


def train(rows: Rows, source: str, epochs: int, max_len: int, cudnn: bool) -> tuple[Any, Any]:
    labels = dict(enumerate(sorted({label for _, label in rows})))
    numbers = {label: number for number, label in labels.items()}
    tokenizer = transformers.AutoTokenizer.from_pretrained(source, do_lower_case=True, model_max_length=max_len)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(source, id2label=labels).to(DEVICE).train()
    matrices = {"params": [weight for weight in model.parameters() if weight.ndim > 1], "weight_decay": 0.01}
    vectors = {"params": [weight for weight in model.parameters() if weight.ndim == 1], "weight_decay": 0.0}
    optimizer = torch.optim.AdamW([matrices, vectors], 5e-5, fused=True)
    steps = epochs * -(-len(rows) // BATCH_SIZE)
    schedule = transformers.get_linear_schedule_with_warmup(optimizer, steps // 20, steps)
    for _ in range(epochs):
        for batch in torch.randperm(len(rows)).split(BATCH_SIZE):
            with torch.autocast(DEVICE, torch.bfloat16):
                scores = logits(model, tokenizer, [rows[row][0] for row in batch], cudnn)
            targets = torch.tensor([numbers[rows[row][1]] for row in batch], device=DEVICE)
            torch.nn.functional.cross_entropy(scores, targets).backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            schedule.step()
            optimizer.zero_grad()
    return model, tokenizer


def predictor(model: Any, tokenizer: Any, precision: str = "bfloat16", cudnn: bool = True) -> Predict:
    model.to(DEVICE, getattr(torch, precision)).eval().requires_grad_(False)
    labels = [model.config.id2label[number] for number in range(model.config.num_labels)]
    predict = by_length.predictor(lambda texts: logits(model, tokenizer, texts, cudnn), labels, PREDICTION_BATCH)
    return torch.inference_mode()(predict)


def load(folder: Path, *words: str) -> Predict:
    precision = "float32" if "float32" in words else "bfloat16"
    model = transformers.AutoModelForSequenceClassification.from_pretrained(folder)
    return predictor(model, transformers.AutoTokenizer.from_pretrained(folder), precision, "no-cudnn" not in words)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    for name, default in {"--seed": 0, "--epochs": 3, "--max-len": 32}.items():
        parser.add_argument(name, type=int, default=default)
    parser.add_argument("--pretrained", default="google-bert/bert-base-chinese")
    parser.add_argument("--no-cudnn", dest="cudnn", action="store_false")
    args = parser.parse_args()
    torch.manual_seed(args.seed)
    trained = train(read(args.folder / "train.csv"), args.pretrained, args.epochs, args.max_len, args.cudnn)
    print_accuracy(predictor(*trained, cudnn=args.cudnn), read(args.folder / "test.csv"))


if __name__ == "__main__":
    main()
