//! Huffman codes of a limited length, in deflate's canonical order.

/// Its lowest bit is written first.
#[derive(Clone, Copy, Default)]
pub struct Code {
    pub bits: u32,
    pub length: u32,
}

/// A code for each symbol that occurs. There are at least two, since readers want a set that leaves no bits unused.
pub fn codes<const N: usize>(mut counts: [u32; N], max_length: u32) -> [Code; N] {
    for symbol in 0..2 {
        if counts.iter().filter(|&&count| count > 0).count() < 2 {
            counts[symbol] = counts[symbol].max(1);
        }
    }
    let mut leaves = Vec::from_iter(counts.into_iter().zip(0..N).filter(|&(count, _)| count > 0));
    leaves.sort_unstable();
    let mut lengths = depths(&leaves);
    // Counts that are closer together make a flatter tree, and halving keeps their order.
    while lengths.iter().any(|&length| length > max_length) {
        leaves.iter_mut().for_each(|(count, _)| *count = count.div_ceil(2));
        lengths = depths(&leaves);
    }
    let (mut codes, mut next) = ([Code::default(); N], [0_u32; 17]);
    for (&(_, symbol), length) in leaves.iter().zip(lengths) {
        codes[symbol].length = length;
        next[length as usize + 1] += 1;
    }
    for length in 1..next.len() {
        next[length] = (next[length] + next[length - 1]) << 1;
    }
    for code in codes.iter_mut().filter(|code| code.length > 0) {
        code.bits = next[code.length as usize].reverse_bits() >> (32 - code.length);
        next[code.length as usize] += 1;
    }
    codes
}

/// Of each leaf in Huffman's tree. The leaves ascend, and so do the nodes as they are made, so the two lightest are
/// always at the front of one list or the other.
fn depths(leaves: &[(u32, usize)]) -> Vec<u32> {
    let (count, root) = (leaves.len(), 2 * leaves.len() - 2);
    let (mut weights, mut parents) = (Vec::from_iter(leaves.iter().map(|leaf| leaf.0)), vec![0; root]);
    let (mut leaf, mut inner) = (0, count);
    for node in count..=root {
        let mut weight = 0;
        for _ in 0..2 {
            let takes_leaf = leaf < count && (inner == node || weights[leaf] <= weights[inner]);
            let lightest = if takes_leaf { &mut leaf } else { &mut inner };
            (weight, parents[*lightest]) = (weight + weights[*lightest], node);
            *lightest += 1;
        }
        weights.push(weight);
    }
    let mut depths = vec![0; root + 1];
    (0..root).rev().for_each(|node| depths[node] = depths[parents[node]] + 1);
    depths.truncate(count);
    depths
}
