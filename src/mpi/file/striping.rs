//! Striping: the layout of a new Lustre file, and how aggregators divide a striped file.

use super::Direction;
use crate::Mpi;
use crate::info::Info;
use ferry_bootstrap::launcher_protocol::Notice;
use ferry_sys::file::{self, FileSystem};
use ferry_sys::lustre::{self, Striping};
use std::path::Path;

pub const STRIPE_SIZE_KEY: &str = "striping_unit";
pub const STRIPE_COUNT_KEY: &str = "striping_factor";

/// Creates the file `name` with the striping in `info`, if it is new and on Lustre. Returns whether
/// it created the file; the caller's own `open` reports any error.
pub fn create_striped_file(mpi: &Mpi, name: &Path, info: &Info, permissions: u32) -> bool {
    let stripe_size: u32 = info.parse_value(STRIPE_SIZE_KEY).unwrap_or(0);
    let stripe_count = match info.parse_value(STRIPE_COUNT_KEY) {
        Some(-1) => lustre::ALL_TARGETS,
        count => count.and_then(|count: i32| count.try_into().ok()).unwrap_or(0),
    };
    if (stripe_size, stripe_count) == (0, 0) {
        return false;
    }
    let create = || {
        let file_system = file::get_parent_file_system(&std::path::absolute(name).ok()?);
        (file_system == FileSystem::Lustre).then_some(())?;
        ferry_sys::standard_streams::reserve_descriptors();
        let file = lustre::create_without_layout(name, permissions).ok()?;
        Some(lustre::set_striping(&file, stripe_size, stripe_count))
    };
    let result = mpi.with_lock_released(create);
    if let Some(Err(cause)) = &result {
        mpi.job().print_notice(Notice::with_detail(
            "Lustre rejected the striping hints, so the file has the default layout",
            format!(
                "{name:?} with {STRIPE_COUNT_KEY}={stripe_count} and \
                 {STRIPE_SIZE_KEY}={stripe_size}, which must be a multiple of 65536: {cause}"
            ),
        ));
    }
    result.is_some()
}

/// One aggregator for each storage target, so that no two clients compete for a target's extent
/// locks. With fewer ranks, a divisor of `stripe_count` has the same effect.
pub fn select_aggregator_count(stripe_count: usize, rank_count: usize) -> usize {
    let max_count = rank_count.min(stripe_count);
    let mut counts = (max_count.div_ceil(2)..=max_count).rev();
    counts.find(|&count| stripe_count.is_multiple_of(count)).unwrap_or(max_count)
}

/// Rounds `window_size` to whole stripes, unless that would exceed `max_window_size`.
pub fn align_window_size(
    Striping { stripe_size, stripe_count }: Striping,
    direction: Direction,
    window_size: usize,
    max_window_size: usize,
) -> usize {
    // Windows are assigned round-robin, as stripes are, so one stripe per window keeps each
    // aggregator on its own targets. Read locks are shared.
    let is_one_stripe = direction == Direction::Write && stripe_count.is_some_and(|it| it > 1);
    let stripes_per_window = if is_one_stripe { 1 } else { (window_size / stripe_size).max(1) };
    (stripes_per_window * stripe_size).min(max_window_size)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn aggregator_count_divides_the_stripe_count_where_it_can() {
        let cases = [(1, 64), (16, 64), (48, 20), (13, 8), (13, 1)];
        let counts = cases.map(|(stripes, ranks)| select_aggregator_count(stripes, ranks));
        assert_eq!(counts, [1, 16, 16, 8, 1]);
    }

    #[test]
    fn windows_are_whole_stripes_within_the_buffer() {
        let align = |stripe_count, direction, window_size, max_size| {
            let striping = Striping { stripe_size: 30, stripe_count };
            align_window_size(striping, direction, window_size, max_size)
        };
        assert_eq!(align(Some(4), Direction::Write, 100, 100), 30);
        assert_eq!(align(Some(4), Direction::Read, 100, 100), 90);
        assert_eq!(align(Some(1), Direction::Write, 100, 100), 90);
        assert_eq!(align(None, Direction::Write, 8, 100), 30);
        assert_eq!(align(None, Direction::Write, 20, 20), 20);
    }
}
