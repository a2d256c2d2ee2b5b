//! Cuts bytes into literals and copies of earlier bytes.

use std::hint::select_unpredictable;

use multiversion::multiversion;

use super::block::{MAX_LENGTH, Token};
use crate::runs;

/// How far back a copy may reach.
pub const WINDOW: usize = 1 << 15;
const MIN_LENGTH: usize = 4;
/// How many bytes are compared at once.
const STEP: usize = 16;
const HASH_BITS: u32 = 15;
/// How many hashes are worked out before the first is looked up, since a load may have to wait for the stores before it.
const RUN: usize = 8;
/// Where a token starts depends on the one before, so the processor is given several parts of a window at once.
const LANES: usize = 4;
const LANE_BYTES: usize = WINDOW / LANES;
/// No power of two, or the lanes would compete for the same places in the cache.
const LANE_TOKENS: usize = LANE_BYTES + 16;

/// The last window, this one, and room to read beyond it.
type Bytes = [u8; 2 * WINDOW + STEP];

/// Its arrays are as large as their indexes can be, so that none is checked.
pub struct Matcher {
    bytes: Box<Bytes>,
    /// By the hash of a few bytes: where in its window they last stood. The bytes there are compared before they are
    /// copied, so an entry may be stale.
    last_seen: Box<[u16; 1 << HASH_BITS]>,
    /// For each byte of this window: the index in `bytes` of what may be the same.
    candidates: Box<[u16; WINDOW]>,
    lanes: Box<[[Token; LANE_TOKENS]; LANES]>,
    has_begun: bool,
}

impl Default for Matcher {
    fn default() -> Self {
        let lanes = filled([Token::literal(0); _]);
        Self { bytes: filled(0), last_seen: filled(0), candidates: filled(0), lanes, has_begun: false }
    }
}

fn filled<T: Copy + std::fmt::Debug, const N: usize>(value: T) -> Box<[T; N]> {
    vec![value; N].try_into().expect("it has that length")
}

impl Matcher {
    /// Begins another stream, which must not copy from this one.
    pub fn restart(&mut self) {
        self.last_seen.fill(0);
        self.has_begun = false;
    }

    /// `input` is a whole window, or else the last bytes, of which there is at least one.
    pub fn tokenize(&mut self, input: &[u8], tokens: &mut Vec<Token>) {
        self.bytes.copy_within(WINDOW..2 * WINDOW, 0);
        self.bytes[WINDOW..][..input.len()].copy_from_slice(input);
        find_candidates(&self.bytes, &mut self.last_seen, &mut self.candidates[..input.len().next_multiple_of(RUN)]);
        let ends: [usize; LANES] = std::array::from_fn(|lane| input.len().min((lane + 1) * LANE_BYTES));
        let mut places: [usize; LANES] = std::array::from_fn(|lane| lane * LANE_BYTES);
        // The very first byte has nothing before it. The candidates of the next ones are all in their own window.
        if !std::mem::replace(&mut self.has_begun, true) {
            tokens.push(Token::literal(input[0]));
            places[0] = 1;
        }
        let count = side_by_side(&self.bytes, &self.candidates, &mut places, ends, &mut self.lanes);
        for ((mut at, end), lane) in places.into_iter().zip(ends).zip(self.lanes.iter()) {
            tokens.extend_from_slice(&lane[..count]);
            while at < end {
                tokens.push(next_token(&self.bytes, &self.candidates, &mut at, end));
            }
        }
    }
}

#[multiversion(targets("x86_64+avx2+bmi1+bmi2+lzcnt+popcnt"))]
fn find_candidates(bytes: &Bytes, last_seen: &mut [u16; 1 << HASH_BITS], candidates: &mut [u16]) {
    let hash = |at: usize| u32::from_le_bytes(*read(bytes, WINDOW + at)).wrapping_mul(0x9e37_79b1) >> (32 - HASH_BITS);
    for (first, run) in (0..WINDOW).step_by(RUN).zip(candidates.as_chunks_mut::<RUN>().0) {
        let hashes: [u32; RUN] = std::array::from_fn(|place| hash(first + place));
        for place in 0..RUN {
            run[place] = std::mem::replace(&mut last_seen[hashes[place] as usize], (first + place) as u16);
        }
    }
    // A place that this window has not reached yet is in the last one.
    for (at, candidate) in (0..WINDOW as u16).zip(candidates) {
        *candidate += if *candidate < at { WINDOW as u16 } else { 0 };
    }
}

/// Takes as many tokens from each lane as the first to end has, and returns how many.
#[multiversion(targets("x86_64+avx2+bmi1+bmi2+lzcnt+popcnt"))]
fn side_by_side(
    bytes: &Bytes,
    candidates: &[u16; WINDOW],
    places: &mut [usize; LANES],
    ends: [usize; LANES],
    lanes: &mut [[Token; LANE_TOKENS]; LANES],
) -> usize {
    let (mut ats, mut count) = (*places, 0);
    while count < LANE_BYTES && (0..LANES).all(|lane| ats[lane] < ends[lane]) {
        for lane in 0..LANES {
            lanes[lane][count] = next_token(bytes, candidates, &mut ats[lane], ends[lane]);
        }
        count += 1;
    }
    *places = ats;
    count
}

#[inline(always)]
fn next_token(bytes: &Bytes, candidates: &[u16; WINDOW], at: &mut usize, end: usize) -> Token {
    let (here, there) = (WINDOW + *at % WINDOW, usize::from(candidates[*at % WINDOW]));
    let mut length = alike(bytes, here, there);
    if length == STEP || *at + STEP > end {
        length = whole_length(bytes, here, there, MAX_LENGTH.min(end - *at));
    }
    let is_copy = length >= MIN_LENGTH;
    *at += select_unpredictable(is_copy, length, 1);
    select_unpredictable(is_copy, Token::copy(length, here - there), Token::literal(bytes[here]))
}

#[inline(always)]
fn read<const N: usize>(bytes: &[u8], at: usize) -> &[u8; N] {
    bytes[at..at + N].try_into().expect("it has that length")
}

/// Up to a step.
#[inline(always)]
fn alike(bytes: &[u8], here: usize, there: usize) -> usize {
    runs::equal(read(bytes, here), read(bytes, there))
}

#[cold]
#[inline(never)]
fn whole_length(bytes: &[u8], here: usize, there: usize, most: usize) -> usize {
    let mut length = 0;
    loop {
        let more = alike(bytes, here + length, there + length);
        length += more;
        if more < STEP || length >= most {
            return length.min(most);
        }
    }
}
