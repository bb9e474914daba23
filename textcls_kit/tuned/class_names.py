"""Class names as training texts (Chang et al., 2008, "Importance of Semantic Representation"). Flag: --class-names.

A class called 外卖 is likely to hold texts that say 外卖, even if none of its few rows does. So each name counts as one
more row of its class. Names without a Han character, such as 0 or `sports`, say nothing about Chinese texts.
"""

import re

from textcls_kit.model.targets import as_targets
from textcls_kit.training.job import Job
from textcls_kit.training.training_data import TrainingData

WORD = re.compile("[\u4e00-\u9fff]{2}")  # a single character, such as 是 or 甲, is seldom meant as a description


def with_class_names(job: Job) -> TrainingData:
    data = job.data
    names = [name for name, rows in zip(data.labels, data.members, strict=True) if len(rows) and WORD.search(name)]
    if not (names and job.config.class_names):
        return data
    return data.plus(names, as_targets(names, data.labels, data.multi_label))
