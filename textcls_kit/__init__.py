"""The plumbing behind textcls.py and bert_finetune.py. This file lists all that those two take from it.

A module imports only from those before it:

    basics    messages, atomic, lengths, labels, columns, options, sizing, hardware
    data      writing, lines, records, workbooks, tables, layout, documents, reading, splits, overview
    sources   dictionary, vectors, families, pretrained, hub
    a model   targets, calibration, cache, int8, dropout, convolution, classifier, storage
    its uses  metrics, evaluation, report, explanation, comparison, drift, onnx_file, model
    training  adagrad, team, teaching, retraining, folder, checkpoints, closing, run, memo
    commands  verbs, splitting, commands
"""

from textcls_kit.adagrad import RowAdagrad
from textcls_kit.commands import main
from textcls_kit.convolution import BesideConvolution
from textcls_kit.dictionary import read_dictionary, segmenter
from textcls_kit.dropout import Dropout
from textcls_kit.families import plain_weights
from textcls_kit.hardware import Batch, Hardware, fused_attention_pays, send
from textcls_kit.hub import load_pretrained
from textcls_kit.lengths import group_by_length, head_and_tail, shorten
from textcls_kit.memo import memoised
from textcls_kit.messages import require
from textcls_kit.model import Model, load
from textcls_kit.options import Amount, Count, Merit, Rate, RunOptions, Share, Whole, WordOptions
from textcls_kit.pretrained import Pretrained
from textcls_kit.run import Run
from textcls_kit.sizing import fit_to_data
from textcls_kit.storage import uninitialised
from textcls_kit.targets import cross_entropy
from textcls_kit.vectors import add_vectors
