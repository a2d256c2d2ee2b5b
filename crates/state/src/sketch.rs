//! Counts distinct hashes: exactly while they are few, and then as a HyperLogLog of 4 KiB.
//!
//! The estimator is that of Ertl, "New cardinality estimation algorithms for HyperLogLog sketches".
//! Its standard error is 1.6%.

const INDEX_BITS: u32 = 12;
const REGISTERS: usize = 1 << INDEX_BITS;
/// So many hashes are kept as they are, in order. They take less room than the registers, which tells the two apart.
const FEW: usize = 256;

pub fn merge(sketch: &mut Vec<u8>, other: &[u8]) {
    if other.len() == REGISTERS {
        to_registers(sketch);
        return sketch.iter_mut().zip(other).for_each(|(register, other)| *register = (*register).max(*other));
    }
    for hash in other.as_chunks().0 {
        if sketch.len() == REGISTERS {
            enter(sketch, hash);
        } else if let Err(place) = sketch.as_chunks().0.binary_search(hash) {
            sketch.splice(place * 8..place * 8, *hash);
            if sketch.len() > FEW * 8 {
                to_registers(sketch);
            }
        }
    }
}

fn to_registers(sketch: &mut Vec<u8>) {
    if sketch.len() != REGISTERS {
        let hashes = std::mem::replace(sketch, vec![0; REGISTERS]);
        hashes.as_chunks().0.iter().for_each(|hash| enter(sketch, hash));
    }
}

fn enter(registers: &mut [u8], hash: &[u8; 8]) {
    let hash = u64::from_be_bytes(*hash);
    let register = &mut registers[(hash >> (64 - INDEX_BITS)) as usize];
    *register = (*register).max((hash << INDEX_BITS).leading_zeros().min(64 - INDEX_BITS) as u8 + 1);
}

pub fn estimate(sketch: &[u8]) -> u64 {
    if sketch.len() != REGISTERS {
        return sketch.len() as u64 / 8;
    }
    let all = REGISTERS as f64;
    let empty = sketch.iter().filter(|&&register| register == 0).count() as f64 / all;
    let filled: f64 =
        sketch.iter().filter(|&&register| register > 0).map(|&register| 0.5_f64.powi(register.into())).sum();
    // What the empty registers weigh: x + Σ x^(2^k) · 2^(k−1).
    let powers =
        std::iter::successors(Some((empty * empty, 1.0)), |(power, weight)| Some((power * power, weight * 2.0)));
    let sigma = empty + powers.take(32).map(|(power, weight)| power * weight).sum::<f64>();
    (all * all / (2.0 * std::f64::consts::LN_2) / (all * sigma + filled)).round() as u64
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::wire::hash;

    fn of(numbers: std::ops::Range<u64>) -> Vec<u8> {
        let mut sketch = Vec::new();
        numbers.for_each(|number| merge(&mut sketch, &hash(&number.to_be_bytes()).to_be_bytes()));
        sketch
    }

    #[test]
    fn is_exact_for_few_and_close_for_many() {
        for count in [0, 1, 256] {
            assert_eq!(estimate(&of(0..count)), count);
        }
        for count in [257, 1000, 10_000, 20_000, 300_000] {
            let found = estimate(&of(0..count));
            assert!(found.abs_diff(count) * 20 < count, "{found} for {count}");
        }
    }

    #[test]
    fn parts_merge_into_the_whole() {
        for (first, second) in [(0..100, 50..200), (0..200, 100..400), (0..10, 5..5000), (0..5000, 4990..5010)] {
            let (whole, mut merged) = (of(0..second.end), of(first));
            merge(&mut merged, &of(second));
            assert_eq!(merged, whole);
        }
    }
}
