"""Made-up records, the same on every run. A change here needs a new VERSION, since topics and digests are kept."""

import io
import itertools
import json
import random
import string
import struct
from collections.abc import Callable, Iterable, Iterator

import fastavro  # type: ignore[import-not-found, unused-ignore]

from .common import HERE

VERSION = 1
SEED = 1
ORDER_SCHEMA = HERE / "order.avsc"

# A number that chooses the partition, the key, the value, and the row that should land, as `field|field|...`.
Record = tuple[int, bytes, bytes, bytes | None]
Generator = Callable[[], Iterator[Record]]
Order = dict[str, object]


def phrases(rng: random.Random, words_each: range) -> list[str]:
    """65,536 phrases over 20,000 made-up words, whose frequencies follow Zipf's law."""
    words = ["".join(rng.choices(string.ascii_lowercase, k=rng.randint(3, 8))) for _ in range(20_000)]
    weights = list(itertools.accumulate(1 / rank for rank in range(1, len(words) + 1)))
    return [" ".join(rng.choices(words, cum_weights=weights, k=rng.choice(words_each))) for _ in range(1 << 16)]


def with_hard_cases(texts: Iterable[str]) -> list[str]:
    """One text in 16 gets quotes, and characters beyond ASCII."""
    return [text if index % 16 else f'{text} "Zürich" 東京' for index, text in enumerate(texts)]


def sentences() -> Iterator[Record]:
    """About 100 bytes of words, with a file's name as the key."""
    rng = random.Random(SEED)
    halves = [(text.encode(), len(text.split())) for text in phrases(rng, range(5, 12))]
    for number in itertools.count():
        (first, some), (second, more) = halves[rng.getrandbits(16)], halves[rng.getrandbits(16)]
        key = b"file-%09d.txt" % number
        value = first + (b" " if number % 10 else b"  ") + second  # Counting spaces must not pass.
        yield number, key, value, b"%b|%b|%d" % (key, value, some + more)


def edits() -> Iterator[Record]:
    """About 420 bytes of nested JSON, like Wikimedia's recent changes. Those by bots should not land."""
    rng = random.Random(SEED)

    def as_json_and_plain(texts: Iterable[str]) -> list[tuple[bytes, bytes]]:
        return [(json.dumps(text, ensure_ascii=False).encode(), text.encode()) for text in with_hard_cases(texts)]

    titles = as_json_and_plain(text.title() for text in phrases(rng, range(1, 5)))
    users = as_json_and_plain(text.title().replace(" ", "") for text in phrases(rng, range(1, 3)))
    comments = as_json_and_plain(phrases(rng, range(3, 13)))
    wikis = [b"en", b"en", b"en", b"de", b"fr", b"es", b"ja", b"ru"]
    kinds = [b"edit"] * 5 + [b"new", b"log", b"categorize"]
    event = (
        b'{"meta":{"request_id":"%032x","stream":"mediawiki.recentchange"},"id":%d,"type":"%b","namespace":%d,'
        b'"title":%b,"comment":%b,"timestamp":%d,"user":%b,"bot":%b,"minor":false,%b'
        b'"revision":{"old":%d,"new":%d},"server_url":"%b","wiki":"%bwiki"}'
    )
    bits = rng.getrandbits
    for number in itertools.count():
        ident, timestamp, revision = 2_200_000_000 + number, 1_700_000_000 + number // 30, bits(30)
        kind, wiki, bot = kinds[bits(3)], wikis[bits(3)], bits(2) == 0
        title, user, comment = titles[bits(16)], users[bits(16)], comments[bits(16)]
        url = b"https://%b.wikipedia.org" % wiki
        old = new = b"null"
        length = b""
        if kind == b"edit":
            old, new = b"%d" % bits(16), b"%d" % bits(16)
            length = b'"length":{"old":%b,"new":%b},' % (old, new)
        elif kind == b"new":
            new = b"%d" % bits(14)
            length = b'"length":{"new":%b},' % new
        value = event % (
            *(bits(128), ident, kind, bits(2), title[0], comment[0], timestamp, user[0]),
            *(b"true" if bot else b"false", length, revision, revision + 1, url, wiki),
        )
        row = b"%d|%b|%b|%b|%b|%d|%b|%b|%b" % (ident, kind, title[1], user[1], url, timestamp, comment[1], old, new)
        yield number, b"%d" % ident, value, None if bot else row


def orders(ids: Iterable[int], encode: Callable[[Order], bytes]) -> Iterator[Record]:
    """The ten flat fields of order.avsc, with the id as the key."""
    rng = random.Random(SEED)
    products = [text.title() for text in phrases(rng, range(1, 5))]
    notes = with_hard_cases(phrases(rng, range(3, 13)))
    countries = ["US", "US", "US", "US", "DE", "DE", "GB", "GB", "FR", "JP", "IN", "BR", "CA", "ES", "IT", "NL"]
    statuses = ["placed", "paid", "shipped", "delivered"]
    bits = rng.getrandbits
    for number, ident in enumerate(ids):
        customer, product, country, status = bits(20), products[bits(14)], countries[bits(4)], statuses[bits(2)]
        quantity, price, gift = 1 + bits(3), (99 + bits(15)) / 100, bits(3) == 0
        ordered_at, note = 1_700_000_000_000 + 10 * number + bits(3), notes[bits(16)] if bits(1) else None
        order: Order = {
            "id": ident,
            "customer_id": customer,
            "product": product,
            "country": country,
            "status": status,
            "quantity": quantity,
            "price": price,
            "gift": gift,
            "ordered_at": ordered_at,
            "note": note,
        }
        # Python and Java print some doubles differently, so the row has the bits.
        price_bits = int.from_bytes(struct.pack(">d", price), "big")
        row = f"{ident}|{customer}|{product}|{country}|{status}|{quantity}|{price_bits}|{gift:d}|{ordered_at}|"
        yield ident, b"%d" % ident, encode(order), (row + (note or "null")).encode()


def avro_encoder() -> Callable[[Order], bytes]:
    schema = fastavro.parse_schema(json.loads(ORDER_SCHEMA.read_text()))

    def encode(order: Order) -> bytes:
        buffer = io.BytesIO()
        fastavro.schemaless_writer(buffer, schema, order)
        return buffer.getvalue()

    return encode


def avro_orders() -> Iterator[Record]:
    return orders(itertools.count(), avro_encoder())


def json_orders() -> Iterator[Record]:
    encoder = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"))
    return orders(itertools.count(), lambda order: encoder.encode(order).encode())


def avro_upserts() -> Iterator[Record]:
    """Every other record is a new order. The rest each replace an earlier one, chosen uniformly."""
    rng = random.Random(SEED + 1)
    ids = (ident for newest in itertools.count() for ident in (newest, rng.randint(0, newest)))
    return orders(ids, avro_encoder())
