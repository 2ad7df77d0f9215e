//! Groups the equivalent waits of several ranks into one line.

use super::{WaitInfo, format_peer};
use indexmap::{IndexMap, IndexSet};

/// Up to this many ranks get one line each. It is also the maximum number of groups printed.
const MAX_LINE_COUNT: usize = 12;
const MAX_LIST_ITEMS: usize = 4;

type WaitFormatter<'a> = &'a dyn Fn(u32, &WaitInfo) -> String;
type WaitGroup<'a> = Vec<&'a (u32, WaitInfo)>;

/// The ranks with each description, rarest first, since an outlier is often the cause.
fn group_waits(waits: &[(u32, WaitInfo)], rank_count: u32) -> Vec<(String, WaitGroup<'_>)> {
    let by_peer = |_: u32, wait: &WaitInfo| wait.describe(format_peer);
    let by_distance = |own_rank: u32, wait: &WaitInfo| {
        wait.describe(|_, process| match (process + rank_count - own_rank) % rank_count {
            distance if distance <= rank_count / 2 => format!("own rank +{distance}"),
            distance => format!("own rank -{}", rank_count - distance),
        })
    };
    let by_call = |_: u32, wait: &WaitInfo| wait.describe(|_, _| "various ranks".to_owned());
    let formatters: [WaitFormatter; 3] = [&by_peer, &by_distance, &by_call];
    let mut classes = IndexMap::<String, WaitGroup>::new();
    for formatter in formatters {
        classes.clear();
        waits
            .iter()
            .for_each(|entry| classes.entry(formatter(entry.0, &entry.1)).or_default().push(entry));
        if classes.len() <= MAX_LINE_COUNT {
            break;
        }
    }
    classes.sort_by_key(|_, group| group.len());
    classes.into_iter().collect()
}

/// The ranks whose call sites a report would show.
pub fn select_representatives(waits: &[(u32, WaitInfo)], rank_count: u32) -> Vec<u32> {
    match waits.len() {
        ..=MAX_LINE_COUNT => waits.iter().map(|entry| entry.0).collect(),
        _ => group_waits(waits, rank_count)
            .iter()
            .take(MAX_LINE_COUNT)
            .map(|(_, group)| group[0].0)
            .collect(),
    }
}

pub(crate) fn format_lines(waits: &[(u32, WaitInfo)], rank_count: u32) -> Vec<String> {
    if waits.len() <= MAX_LINE_COUNT {
        return waits.iter().map(|(rank, wait)| wait.format_line(*rank)).collect();
    }
    let classes = group_waits(waits, rank_count);
    let line = |(description, group): &(String, WaitGroup)| {
        let (first, wait) = group[0];
        if group.len() == 1 {
            return wait.format_line(*first);
        }
        let ranks: Vec<_> = group.iter().map(|entry| entry.0).collect();
        let hosts: IndexSet<_> = group.iter().map(|entry| entry.1.host.clone()).collect();
        let site =
            wait.site.as_ref().map(|site| format!(" (rank {first} at {site})")).unwrap_or_default();
        format!(
            "{} on {}{site}, in {description}",
            format_ranks(&ranks),
            join_truncated(hosts.into_iter())
        )
    };
    let omitted_count: usize =
        classes.iter().skip(MAX_LINE_COUNT).map(|(_, group)| group.len()).sum();
    let rest = (omitted_count > 0).then(|| format!("and {omitted_count} more ranks"));
    classes.iter().take(MAX_LINE_COUNT).map(line).chain(rest).collect()
}

/// Formats "rank 3" or "ranks 0-2, 7". `ranks` is in order.
pub(crate) fn format_ranks(ranks: &[u32]) -> String {
    let runs = ranks.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    format!("rank{} {}", if ranks.len() == 1 { "" } else { "s" }, join_truncated(runs))
}

fn join_truncated(mut items: impl Iterator<Item = String>) -> String {
    let mut shown: Vec<_> = items.by_ref().take(MAX_LIST_ITEMS).collect();
    shown.extend(items.next().map(|_| "...".to_owned()));
    shown.join(", ")
}
