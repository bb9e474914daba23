"""SetFit (Tunstall et al., 2022): contrastive fine-tuning on pairs of texts, then a logistic regression.

Usage: python -m peers.set_fit SET [--seed 0] [--steps 100] [--max-len 128]    (pip install setfit)
"""

import argparse
import contextlib
import sys
import tempfile
from pathlib import Path

import datasets
import sentence_transformers
import setfit
from sklearn.linear_model import LogisticRegression

from peers.rows import print_accuracy, read


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    for name, default in {"--seed": 0, "--steps": 100, "--max-len": 128}.items():
        parser.add_argument(name, type=int, default=default)
    parser.add_argument("--pretrained", default="google-bert/bert-base-chinese")
    args = parser.parse_args()
    texts, labels = zip(*read(args.folder / "train.csv"), strict=True)
    body = sentence_transformers.SentenceTransformer(args.pretrained)  # it adds mean pooling
    body.max_seq_length = args.max_len
    model = setfit.SetFitModel(body, LogisticRegression(max_iter=1000))
    rows = datasets.Dataset.from_dict({"text": [text.lower() for text in texts], "label": labels})
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(sys.stderr):
        how = setfit.TrainingArguments(
            folder, max_steps=args.steps, seed=args.seed, save_strategy="no", report_to="none"
        )
        setfit.Trainer(model, how, rows).train()
    print_accuracy(lambda texts: list(model.predict([text.lower() for text in texts])), read(args.folder / "test.csv"))


if __name__ == "__main__":
    main()
