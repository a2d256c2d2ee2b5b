use std::cell::RefCell;
use std::io::{Read, Write};

use fastrand::Rng;
use flate2::Compression;
use flate2::bufread::DeflateDecoder;
use flate2::write::DeflateEncoder;

use super::huffman::codes;
use super::*;

/// Returns its length, once a library has read it back to the last byte.
fn round_trip(input: &[u8]) -> usize {
    let (mut output, mut read) = (vec![7], Vec::new());
    // Shared, since nothing of one stream may get into the next.
    thread_local!(static DEFLATER: RefCell<Deflater> = RefCell::default());
    DEFLATER.with_borrow_mut(|deflater| deflater.compress(input, &mut output));
    let mut fresh = vec![7];
    Deflater::default().compress(input, &mut fresh);
    assert!(output == fresh, "{} bytes", input.len());
    let mut decoder = DeflateDecoder::new(&output[1..]);
    decoder.read_to_end(&mut read).unwrap();
    assert!(read == input && decoder.get_ref().is_empty(), "{} bytes", input.len());
    output.len() - 1
}

/// Noise of every alphabet, runs, and copies of every length from every distance, also from just beyond the window.
fn mixture(random: &mut Rng, length: usize) -> Vec<u8> {
    let mut bytes = Vec::new();
    while bytes.len() < length {
        let count = [random.usize(1..20), random.usize(250..265), random.usize(..3000)][random.usize(..3)];
        let distance = [1 << random.u32(..16), random.usize(1..WINDOW), WINDOW + 1][random.usize(..3)];
        let most = u8::MAX >> random.u32(..8);
        match random.u8(..4) {
            0 => bytes.extend(std::iter::repeat_n(random.u8(..2), count)),
            1 | 2 if distance <= bytes.len() => (0..count).for_each(|_| bytes.push(bytes[bytes.len() - distance])),
            _ => bytes.extend((0..count).map(|_| random.u8(..=most))),
        }
    }
    bytes.truncate(length);
    bytes
}

fn check_mixtures(seed: u64) {
    let mut random = Rng::with_seed(seed);
    let edges = [1, WINDOW / 4, WINDOW, BLOCK_BYTES, 3 * WINDOW].into_iter().flat_map(|edge| edge - 1..edge + 2);
    for length in edges.chain([random.usize(..300), random.usize(..1 << 18)]) {
        round_trip(&mixture(&mut random, length));
    }
}

#[test]
fn zlib_reads_what_is_written() {
    (0..3).for_each(check_mixtures);
    // The window before the first is zeros too, and must not be copied from.
    assert!(round_trip(&[0; 3 * WINDOW]) < 400);
    let mut noise = vec![0; WINDOW];
    Rng::with_seed(1).fill(&mut noise);
    assert!(round_trip(&noise) < WINDOW + 100);
    assert!(round_trip(&noise.repeat(3)) < WINDOW * 5 / 4, "a copy reaches back a whole window");
}

#[test]
#[ignore = "it takes long"]
fn zlib_reads_many_more() {
    (3..300).for_each(check_mixtures);
}

#[test]
fn it_is_about_as_short_as_zlibs_second_level() {
    let mut random = Rng::with_seed(1);
    let prices = Vec::from_iter((0..20_000).map(|_| random.u16(..1000)));
    for (percent, input) in [
        (105, include_bytes!("../../../../../LICENSE").to_vec()),
        (105, (0..5000).flat_map(|number| format!("file-{number:09}.txt").into_bytes()).collect()),
        (108, prices.iter().flat_map(|&cents| (f32::from(cents) / 100.0).to_le_bytes()).collect()),
        (108, prices.iter().flat_map(|&cents| (f64::from(cents) / 100.0).to_le_bytes()).collect()),
    ] {
        let mut zlib = DeflateEncoder::new(Vec::new(), Compression::new(2));
        zlib.write_all(&input).unwrap();
        let (ours, theirs) = (round_trip(&input), zlib.finish().unwrap().len());
        assert!(ours * 100 <= theirs * percent, "{ours} bytes against {theirs}");
    }
}

#[test]
fn codes_keep_to_their_limit_and_leave_no_bits_unused() {
    let steep: [u32; 19] = std::array::from_fn(|symbol| 1 << symbol);
    for (counts, limit) in [(steep, 7), (steep, 15), ([0; 19], 7), (steep.map(|count| count & 8), 7)] {
        let lengths = codes(counts, limit).map(|code| code.length);
        assert!(lengths.iter().zip(counts).all(|(&length, count)| length <= limit && (length > 0 || count == 0)));
        assert_eq!(
            lengths.iter().filter(|&&length| length > 0).map(|length| 1 << (limit - length)).sum::<u32>(),
            1 << limit
        );
    }
}
