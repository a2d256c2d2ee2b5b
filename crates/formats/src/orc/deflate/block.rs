//! Writes tokens as a block with codes of its own (RFC 1951, 3.2.5 and 3.2.7).

use multiversion::multiversion;

use super::huffman::{Code, codes};

pub const MAX_LENGTH: usize = 258;
const END_OF_BLOCK: usize = 256;
const LENGTH_SYMBOLS: usize = 286;
const DISTANCE_SYMBOLS: usize = 30;
/// In which a header gives the lengths of the codes that it is itself written in.
const HEADER_ORDER: [usize; 19] = [16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15];
const MAX_HEADER_BYTES: usize = 600;

/// The low 9 bits are a literal, or 256 for a copy of 3 bytes and so on. The high 16 are a copy's distance less one,
/// and those between them get the distance's symbol.
#[derive(Clone, Copy, Debug)]
pub struct Token(u32);

impl Token {
    /// Beyond any real one. It has a symbol without a code, so that a literal is written as a copy is.
    const NO_DISTANCE: u32 = 1 << 15;

    #[inline(always)]
    pub fn literal(byte: u8) -> Self {
        Self(u32::from(byte) | Self::NO_DISTANCE << 16)
    }

    #[inline(always)]
    pub fn copy(length: usize, distance: usize) -> Self {
        Self((length as u32 + 253) | (distance as u32 - 1) << 16)
    }

    #[inline(always)]
    fn head(self) -> usize {
        self.0 as usize % 512
    }

    #[inline(always)]
    fn distance(self) -> u32 {
        self.0 >> 16
    }

    /// There are two for each power of two. A float has both the power and the next bit side by side.
    #[inline(always)]
    fn with_symbol(self) -> Self {
        let symbol = ((self.distance() as f32).to_bits() >> 22).wrapping_sub(254);
        Self(self.0 | if self.distance() < 2 { self.distance() } else { symbol } << 9)
    }

    #[inline(always)]
    fn distance_symbol(self) -> usize {
        (self.0 >> 9) as usize % 32
    }
}

/// The symbol of a token's head, and the bits that follow its code.
fn head_symbol(head: usize) -> (usize, Code) {
    match head.checked_sub(256) {
        None => (head, Code::default()),
        Some(255) => (285, Code::default()),
        Some(beyond) => {
            let length = (beyond | 4).ilog2() - 2;
            (257 + 4 * length as usize + (beyond >> length), Code { bits: beyond as u32 % (1 << length), length })
        }
    }
}

pub fn write(tokens: &mut [Token], is_last: bool, bits: &mut Bits<'_>) {
    let (head_counts, distance_counts) = count(tokens);
    let mut counts = [0; LENGTH_SYMBOLS];
    counts[END_OF_BLOCK] = 1;
    head_counts.iter().enumerate().for_each(|(head, count)| counts[head_symbol(head).0] += count);
    let lengths = codes(counts, 15);
    let distances = codes::<DISTANCE_SYMBOLS>(std::array::from_fn(|symbol| distance_counts[symbol]), 15);

    let heads: [Code; 512] = std::array::from_fn(|head| {
        let (symbol, extra) = head_symbol(head);
        let code = lengths[symbol];
        Code { bits: code.bits | extra.bits << code.length, length: code.length + extra.length }
    });
    let tails: [Tail; 32] = std::array::from_fn(|symbol| Tail::new(symbol, distances.get(symbol).copied()));
    let head_bits = heads.iter().zip(head_counts).map(|(code, count)| code.length * count);
    let tail_bits = tails.iter().zip(distance_counts).map(|(tail, count)| tail.length * count);

    bits.append(MAX_HEADER_BYTES + head_bits.chain(tail_bits).sum::<u32>() as usize / 8 + 3, |cursor| {
        cursor.put(u64::from(is_last) | 2 << 1, 3);
        write_header(&lengths, &distances, cursor);
        write_tokens(tokens, &heads, &tails, cursor);
        cursor.put_code(lengths[END_OF_BLOCK]);
    });
}

/// How the distances of one symbol are written: its code, and then how far each is beyond the symbol's first.
#[derive(Clone, Copy, Default)]
#[repr(align(16))]
struct Tail {
    /// A distance times this, plus `base`, is all its bits. Both are zero for a literal.
    factor: u32,
    base: u32,
    length: u32,
}

impl Tail {
    fn new(symbol: usize, code: Option<Code>) -> Self {
        let Some(Code { bits, length }) = code else { return Self::default() };
        let extra = (symbol as u32 / 2).saturating_sub(1);
        let first = if symbol < 2 { symbol as u32 } else { (2 + symbol as u32 % 2) << extra };
        Self { factor: 1 << length, base: bits.wrapping_sub(first << length), length: length + extra }
    }
}

#[multiversion(targets("x86_64+avx2+bmi1+bmi2+lzcnt+popcnt"))]
fn write_tokens(tokens: &[Token], heads: &[Code; 512], tails: &[Tail; 32], cursor: &mut Cursor<'_>) {
    // A copy stays in registers.
    let mut own = Cursor { room: &mut *cursor.room, ..*cursor };
    let encode = |token: Token| {
        let (head, tail) = (heads[token.head()], tails[token.distance_symbol()]);
        let tail_bits = tail.base.wrapping_add(token.distance() * tail.factor);
        (u64::from(head.bits) | u64::from(tail_bits) << head.length, head.length + tail.length)
    };
    // Four are read before any is written, since a load may have to wait for the stores before it.
    let (fours, rest) = tokens.as_chunks::<4>();
    for &[a, b, c, d] in fours {
        for [(first, length), (second, more)] in [[encode(a), encode(b)], [encode(c), encode(d)]] {
            if length + more <= Cursor::MOST_BITS {
                own.put(first | second << length, length + more);
            } else {
                own.put(first, length);
                own.put(second, more);
            }
        }
    }
    rest.iter().map(|&token| encode(token)).for_each(|(bits, length)| own.put(bits, length));
    (cursor.at, cursor.bits, cursor.length) = (own.at, own.bits, own.length);
}

/// Gives each token its distance's symbol, and counts those and the heads.
#[multiversion(targets("x86_64+avx2+bmi1+bmi2+lzcnt+popcnt"))]
fn count(tokens: &mut [Token]) -> ([u32; 512], [u32; 32]) {
    tokens.iter_mut().for_each(|token| *token = token.with_symbol());
    // Neighbours are often alike, and in one tally would wait for each other.
    let mut tallies = [([0; 512], [0; 32]); 4];
    let mut tally = |place: usize, token: Token| {
        tallies[place].0[token.head()] += 1;
        tallies[place].1[token.distance_symbol()] += 1;
    };
    let (fours, rest) = tokens.as_chunks::<4>();
    for &four in fours {
        (0..4).for_each(|place| tally(place, four[place]));
    }
    rest.iter().for_each(|&token| tally(0, token));
    (
        std::array::from_fn(|head| tallies.iter().map(|tally| tally.0[head]).sum()),
        std::array::from_fn(|symbol| tallies.iter().map(|tally| tally.1[symbol]).sum()),
    )
}

/// The lengths of all codes, with runs of zeros cut short.
fn write_header(lengths: &[Code], distances: &[Code], cursor: &mut Cursor<'_>) {
    let used = |codes: &[Code]| codes.iter().rposition(|code| code.length > 0).map_or(0, |last| last + 1);
    let (lengths, distances) = (&lengths[..used(lengths)], &distances[..used(distances)]);
    let all = Vec::from_iter(lengths.iter().chain(distances).map(|code| code.length as usize));
    let mut symbols = Vec::with_capacity(all.len());
    for run in all.chunk_by(|a, b| a == b).flat_map(|run| run.chunks(138)) {
        match (run[0], run.len() as u32) {
            (0, count @ 11..) => symbols.push((18, Code { bits: count - 11, length: 7 })),
            (0, count @ 3..) => symbols.push((17, Code { bits: count - 3, length: 3 })),
            _ => symbols.extend(run.iter().map(|&length| (length, Code::default()))),
        }
    }
    let mut counts = [0; HEADER_ORDER.len()];
    symbols.iter().for_each(|&(symbol, _)| counts[symbol] += 1);
    let own = codes(counts, 7);
    let ordered = HEADER_ORDER.map(|symbol| own[symbol]);
    let ordered = &ordered[..used(&ordered).max(4)];
    cursor.put(lengths.len() as u64 - 257, 5);
    cursor.put(distances.len() as u64 - 1, 5);
    cursor.put(ordered.len() as u64 - 4, 4);
    ordered.iter().for_each(|code| cursor.put(code.length.into(), 3));
    symbols.into_iter().flat_map(|(symbol, extra)| [own[symbol], extra]).for_each(|code| cursor.put_code(code));
}

/// A stream of bits at the end of some bytes.
pub struct Bits<'a> {
    output: &'a mut Vec<u8>,
    /// Those that do not fill a byte.
    waiting: Code,
}

impl<'a> Bits<'a> {
    pub fn new(output: &'a mut Vec<u8>) -> Self {
        Self { output, waiting: Code::default() }
    }

    /// Lets `write` add up to so many bytes.
    #[inline(always)]
    fn append(&mut self, bytes: usize, write: impl FnOnce(&mut Cursor<'_>)) {
        let at = self.output.len();
        self.output.resize(at + bytes + 2 * size_of::<u64>(), 0);
        let mut cursor = Cursor { room: self.output, at, bits: self.waiting.bits.into(), length: self.waiting.length };
        write(&mut cursor);
        let Cursor { at, bits, length, .. } = cursor;
        self.waiting = Code { bits: bits as u32, length };
        self.output.truncate(at);
    }

    pub fn finish(self) {
        self.output.extend((self.waiting.length > 0).then_some(self.waiting.bits as u8));
    }
}

struct Cursor<'a> {
    room: &'a mut [u8],
    at: usize,
    bits: u64,
    length: u32,
}

impl Cursor<'_> {
    /// Of one `put`.
    const MOST_BITS: u32 = 56;

    /// It always stores eight bytes, and moves on by those that are full.
    #[inline(always)]
    fn put(&mut self, bits: u64, length: u32) {
        let (bits, length) = (self.bits | bits << self.length, self.length + length);
        // Narrowed, so that the end cannot overflow and needs one check.
        let at = self.at as u32 as usize;
        self.room[at..at + 8].copy_from_slice(&bits.to_le_bytes());
        (self.at, self.bits, self.length) = (self.at + length as usize / 8, bits >> (length & !7), length % 8);
    }

    #[inline(always)]
    fn put_code(&mut self, code: Code) {
        self.put(code.bits.into(), code.length);
    }
}
