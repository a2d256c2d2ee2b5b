"""What an output should hold. jobs/reader/Digest.java computes the same from what it does hold."""

import itertools
import zlib
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from .records import Record


@dataclass(frozen=True)
class Digest:
    """A number of rows and the sum of their CRC-32s, which does not depend on their order."""

    rows: int
    checksum: int


Expectation = Callable[[Iterable[Record]], Digest]


def digest(rows: Iterable[bytes]) -> Digest:
    count = checksum = 0
    for crc in map(zlib.crc32, rows):
        count += 1
        checksum += crc
    return Digest(count, checksum)


def every_row(records: Iterable[Record]) -> Digest:
    return digest(row for _, _, _, row in records if row is not None)


def last_row_of_each_key(records: Iterable[Record]) -> Digest:
    return every_row({record[1]: record for record in records}.values())


def count_of_each_word(records: Iterable[Record]) -> Digest:
    words = itertools.chain.from_iterable(value.split() for _, _, value, _ in records)
    return digest(b"%b|%d" % pair for pair in Counter(words).items())
