"""Chapter three: the techniques that beat the textbook, one in each file. docs/benchmarks.md shows what each is worth.

For the small model, read subwords, tf_idf and embedding first: they give most of its accuracy. Then read windows,
zero_init, adagrad and loss. Folding, piece_index, key_table and weighted_texts only save time. So do BERT's
frozen_cache, dropout, early_exits and int8, and the small model's encoder_exit. For few labelled rows there are
class_names and BERT's blanks.
"""

from textcls_kit.tuned.adagrad import adagrad_for_pieces
from textcls_kit.tuned.bert_sizing import BertSizes, fit_bert_to_data, length_pool
from textcls_kit.tuned.blanks import BlanksClassifier
from textcls_kit.tuned.blanks_fitting import fit_blanks, masked_word_transform
from textcls_kit.tuned.class_names import with_class_names
from textcls_kit.tuned.dropout import FastDropout
from textcls_kit.tuned.early_exits import EarlyExits
from textcls_kit.tuned.embedding import SubwordEmbedding, embed_pieces
from textcls_kit.tuned.encoder_exit import EncoderExit, fit_encoder_exit
from textcls_kit.tuned.exit_fitting import fit_exits
from textcls_kit.tuned.frozen_cache import FrozenCache
from textcls_kit.tuned.int8 import in_int8
from textcls_kit.tuned.layers import tune_layers
from textcls_kit.tuned.loss import adjusted_loss, regularised_loss
from textcls_kit.tuned.options import ALL_OFF, SmallModelOptions
from textcls_kit.tuned.sizing import Sizes, fit_to_data
from textcls_kit.tuned.subwords import SubwordVocabulary
from textcls_kit.tuned.windows import Windows
