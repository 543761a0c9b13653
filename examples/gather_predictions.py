"""Gathers 1 GB of predictions that arrive in 250 batches."""

import numpy as np
from timing import race

import catenate as ct

BATCHES, ROWS, CLASSES = 250, 1000, 1000
scores = np.random.default_rng(0).random((ROWS, CLASSES), np.float32)


def predictions():
    return (scores * number for number in range(BATCHES))


def growable(rows=0):
    gathered = ct.Growable()
    gathered.reserve(rows)
    for batch in predictions():
        gathered.append(batch)
    return gathered.view()


def reserved():
    return growable(BATCHES * ROWS)


def list_and_one_join():
    return np.concatenate(list(predictions()))


def repeated_concatenate():
    gathered = scores[:0]
    for batch in predictions():
        gathered = np.concatenate([gathered, batch])
    return gathered


assert np.array_equal(growable(), list_and_one_join())
race("With the size known", 3, catenate=reserved, list_and_one_join=list_and_one_join)
race(
    "With the size unknown",
    1,
    catenate=growable,
    list_and_one_join=list_and_one_join,
    repeated_concatenate=repeated_concatenate,
)
