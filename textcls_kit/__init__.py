"""The plumbing behind textcls.py and bert_finetune.py: the names that those two files use. Tuning is in `tuned`."""

from textcls_kit.api import Model, load
from textcls_kit.cli.commands import main
from textcls_kit.data.lengths import head_and_tail, note_cut, shorten
from textcls_kit.data.traditional import simplify_table
from textcls_kit.errors import require
from textcls_kit.model.approach import Approach, Inputs, Tokenizer
from textcls_kit.model.hardware import to_device
from textcls_kit.pretrained.families import Pretrained, plain_weights
from textcls_kit.pretrained.files import read_folder
from textcls_kit.pretrained.hub import HubModel, from_hub
from textcls_kit.settings import Amount, Count, Merit, Rate, Share, Whole, from_dict
from textcls_kit.training.auditing import audit
from textcls_kit.training.job import Job
from textcls_kit.training.options import RunOptions
from textcls_kit.training.run import Run
from textcls_kit.training.stages import train
from textcls_kit.training.trained import Trained
