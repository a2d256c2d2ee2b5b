//! Works on many files side by side.

use futures::{StreamExt, TryStreamExt, stream};
use landfall_core::error::Result;

/// How many files are worked on at a time. Each step on one is mostly waiting.
const AT_ONCE: usize = 16;

/// Works on several items at a time, in no order.
pub async fn each<I, T>(items: impl IntoIterator<Item = I>, work: impl AsyncFn(I) -> Result<T>) -> Result<Vec<T>> {
    stream::iter(items).map(|item| work(item)).buffer_unordered(AT_ONCE).try_collect().await
}
