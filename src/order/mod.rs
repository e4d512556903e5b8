//! Stable sorting. std repeats its sort, some kilobytes, for each type and order; this sorts positions, so once.

mod map;

use std::cmp::Ordering;

pub use self::map::SortedMap;

pub fn sort_by_key<T, K: Ord>(items: &mut [T], key: impl Fn(&T) -> K) {
    sort_by(items, |one, other| key(one).cmp(&key(other)));
}

pub fn sort_by<T>(items: &mut [T], compare: impl Fn(&T, &T) -> Ordering) {
    for (at, from) in swaps(items.len(), &|one, other| compare(&items[one], &items[other])).into_iter().enumerate() {
        items.swap(at, from);
    }
}

/// Sorted, and each item once. Collecting a `BTreeSet` would bring a sort of its own.
pub fn distinct<T: Ord>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut items = Vec::from_iter(items);
    sort_by(&mut items, T::cmp);
    items.dedup();
    items
}

/// Fills a B-tree entry by entry, since its `collect` brings a sort for each kind of iterator.
pub fn gather<T, C: Default + Extend<T>>(entries: impl Iterator<Item = T>) -> C {
    let mut tree = C::default();
    tree.extend(entries);
    tree
}

/// For each position in turn, the one to swap it with.
fn swaps(length: usize, compare: &dyn Fn(usize, usize) -> Ordering) -> Vec<usize> {
    let mut sources: Vec<_> = (0..length).collect();
    sources.sort_by(|&one, &other| compare(one, other));
    for at in 0..length {
        // An item that was at an earlier position has been swapped away from there.
        while sources[at] < at {
            sources[at] = sources[sources[at]];
        }
    }
    sources
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn it_sorts_as_std_does(mut items in prop::collection::vec((0..8u8, any::<u8>()), 0..60)) {
            let mut expected = items.clone();
            expected.sort_by_key(|it| it.0);
            super::sort_by_key(&mut items, |it| it.0);
            prop_assert_eq!(items, expected);
        }
    }
}
