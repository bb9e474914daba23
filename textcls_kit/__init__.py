"""The tuning and the plumbing behind textcls.py and bert_finetune.py."""

from textcls_kit.api import Model, load
from textcls_kit.cli.commands import main
from textcls_kit.data.dictionary import read_dictionary, segmenter
from textcls_kit.data.lengths import group_by_length, head_and_tail, shorten
from textcls_kit.errors import require
from textcls_kit.model.hardware import Batch, Hardware, fused_attention_pays, send
from textcls_kit.model.storage import uninitialised
from textcls_kit.model.targets import cross_entropy
from textcls_kit.pretrained.families import plain_weights
from textcls_kit.pretrained.files import Pretrained
from textcls_kit.pretrained.hub import load_pretrained
from textcls_kit.settings import Amount, Count, Merit, Rate, Share, Whole
from textcls_kit.training.options import RunOptions, WordOptions
from textcls_kit.training.run import Run
from textcls_kit.tuned.adagrad import RowAdagrad
from textcls_kit.tuned.convolution import BesideConvolution
from textcls_kit.tuned.dropout import Dropout
from textcls_kit.tuned.frozen_cache import memoised
from textcls_kit.tuned.sizing import fit_to_data
from textcls_kit.tuned.vectors import add_vectors
