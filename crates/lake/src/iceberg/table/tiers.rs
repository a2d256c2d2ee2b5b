//! Which small files to merge.

/// How many of `sizes`, which ascend, are worth merging into one of about `target` bytes. It may be none.
///
/// The largest is at most as large as the others together, so a byte is rewritten at most once for each doubling of its
/// file. That does not matter if they make a whole file, or come to no more than `trifle` bytes.
pub fn pick_tier(sizes: &[i64], least_count: usize, target: i64, trifle: i64) -> usize {
    let (mut total, mut picked) = (0, 0);
    for (count, &size) in (1..).zip(sizes) {
        if total >= target || total + size > target.saturating_add(target / 5 * 2) {
            break;
        }
        total += size;
        let is_whole = total >= target;
        if count >= 2 && (count >= least_count || is_whole) && (2 * size <= total || total <= trifle || is_whole) {
            picked = count;
        }
    }
    picked
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_reach_their_target_and_are_seldom_rewritten() {
        const TARGET: i64 = 10_000;
        let (mut small, mut whole, mut rewritten, mut most_small) = (Vec::new(), Vec::new(), 0, 0);
        for _ in 0..100_000 {
            small.push(1);
            small.sort_unstable();
            let merged: i64 = small.drain(..pick_tier(&small, 10, TARGET, 0)).sum();
            rewritten += merged;
            if merged >= TARGET / 10 * 7 { &mut whole } else { &mut small }
                .extend(Some(merged).filter(|&size| size > 0));
            most_small = most_small.max(small.len());
        }
        assert!(whole.len() >= 8 && whole.iter().all(|&size| size <= TARGET * 14 / 10), "{whole:?}");
        assert!(rewritten < 12 * 100_000 && most_small < 25, "{rewritten} {most_small}");
    }
}
