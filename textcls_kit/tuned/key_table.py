"""A hash table in numpy, which looks up a whole array of 64-bit keys at once (open addressing, linear probing)."""

import numpy as np
from numpy import ndarray as Array

from textcls_kit.model.familiarity import GOLDEN_RATIO

MISSING = -1


class KeyTable:
    """Numbers keys in the order that they are added. A look-up compares whole keys, so none is mistaken for another."""

    def __init__(self) -> None:
        self.keys, self.slots = np.zeros(0, np.uint64), np.full(8, MISSING, np.int32)  # a slot holds a key's number

    def add(self, keys: Array) -> None:
        """The keys must be new, and differ from each other."""
        numbers = np.arange(len(self.keys), len(self.keys) + len(keys), dtype=np.int32)
        self.keys = np.concatenate([self.keys, keys])
        if 3 * len(self.keys) > len(self.slots):  # with most slots empty, nearly every look-up ends at its first
            self.slots = np.full(1 << (3 * len(self.keys)).bit_length(), MISSING, np.int32)
            numbers = np.arange(len(self.keys), dtype=np.int32)
        places = self._first_place(self.keys[numbers])
        while numbers.size:
            free = np.flatnonzero(self.slots[places] == MISSING)[::-1]  # of two rivals, the earlier key gets the slot
            self.slots[places[free]] = numbers[free]
            lost = self.slots[places] != numbers
            numbers, places = numbers[lost], (places[lost] + 1) % len(self.slots)

    def find(self, keys: Array) -> Array:
        """Each key's number, or MISSING."""
        places = self._first_place(keys)
        numbers = self.slots.take(places)
        rest = np.flatnonzero((numbers != MISSING) & (self.keys.take(numbers) != keys))  # another key is in the slot
        places = places[rest]
        while rest.size:
            places = (places + 1) % len(self.slots)
            numbers[rest] = found = self.slots.take(places)
            again = (found != MISSING) & (self.keys.take(found) != keys[rest])
            rest, places = rest[again], places[again]
        return numbers

    def _first_place(self, keys: Array) -> Array:
        return (keys * GOLDEN_RATIO >> np.uint64(65 - len(self.slots).bit_length())).view(np.int64)
