"""cleanlab's `find_label_issues`, over a logistic regression on the TF-IDF of characters and bigrams, in five folds.

Usage: python -m peers.clean_lab --data FILE --output FILE
"""

import argparse
from pathlib import Path

import numpy as np
from cleanlab.filter import find_label_issues
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict

from peers.rows import read

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--output", type=Path)
    parser.add_argument("-C", type=float, default=1.0, help="the inverse of the regression's penalty")
    args = parser.parse_args()
    texts, names = zip(*read(args.data), strict=True)
    features = TfidfVectorizer(analyzer="char", ngram_range=(1, 2), sublinear_tf=True, min_df=2).fit_transform(texts)
    labels, regression = np.unique(names, return_inverse=True)[1], LogisticRegression(C=args.C, max_iter=300)
    doubtful = find_label_issues(
        labels, cross_val_predict(regression, features, labels, method="predict_proba"), n_jobs=1
    )
    args.output.write_text("row\n" + "".join(f"{row + 1}\n" for row in np.flatnonzero(doubtful)))
