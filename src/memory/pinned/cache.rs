//! The registration cache. Registrations are shared while in use, and cached afterwards if an
//! [`UnmapMonitor`] can report when they become stale.

use super::{Registrar, Side, UnmapMonitor};
use rustc_hash::FxHashMap;
use rustix::io::Errno;
use slab::Slab;
use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::ops::Range;

/// Bounds the time that a search takes, and the adapter's tables.
const MAX_IDLE_ENTRIES: usize = 4096;

/// The pages of an operation's whole buffer. They stay mapped until it ends, so what is registered
/// inside them can be shared until then, monitored or not.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct ActiveRange {
    side: Side,
    pages: Range<usize>,
}

/// One use of a registration. Release it with [`RegistrationCache::unpin`].
pub struct Pin<Region> {
    pub region: Region,
    entry: usize,
}

#[derive(Default)]
struct ActiveRangeState {
    operation_count: usize,
    /// Unknown until the first miss.
    is_monitored: Option<bool>,
    /// This kind of memory cannot be registered, so registration is not retried.
    is_unregistrable: bool,
}

/// Why an entry is known to refer to the pages that are mapped now.
#[derive(PartialEq)]
enum Validity {
    Monitored,
    ActiveRange(ActiveRange),
    /// Existing references remain usable, but lookups no longer return it.
    Invalid,
}

struct Entry<Region> {
    side: Side,
    pages: Range<usize>,
    region: Region,
    reference_count: usize,
    validity: Validity,
    idle_since: u64,
}

#[derive(Default)]
struct Pool {
    capacity: usize,
    pinned_bytes: usize,
    /// The part of `pinned_bytes` that cannot be evicted.
    permanent_bytes: usize,
    peak_bytes: usize,
    /// The start address and index of each valid entry.
    index: BTreeSet<(usize, usize)>,
    max_entry_bytes: usize,
    /// Entries in least-recently-used order.
    idle: BTreeMap<u64, usize>,
}

impl Pool {
    fn charge_bytes(&mut self, bytes: usize) {
        self.pinned_bytes += bytes;
        self.peak_bytes = self.peak_bytes.max(self.pinned_bytes);
    }

    /// The entries that start below `start_limit` and may extend to `min_end`.
    fn find_candidates(&self, min_end: usize, start_limit: usize) -> impl Iterator<Item = usize> {
        let min_start = min_end.saturating_sub(self.max_entry_bytes).min(start_limit);
        self.index.range((min_start, 0)..(start_limit, 0)).map(|&(_, entry)| entry)
    }
}

#[derive(Clone, Copy, Default)]
pub struct CacheCounters {
    pub registrations: u64,
    pub hits: u64,
    pub failures: u64,
    pub evictions: u64,
}

pub struct RegistrationCache<R: Registrar> {
    registrar: R,
    monitor: Option<Box<dyn UnmapMonitor>>,
    entries: Slab<Entry<R::Region>>,
    pools: [Pool; 2],
    active_ranges: FxHashMap<ActiveRange, ActiveRangeState>,
    /// The end of each retained block, by its start.
    retained_blocks: BTreeMap<usize, usize>,
    clock: u64,
    capacity_shortfall: Option<(Side, usize)>,
    pub counters: CacheCounters,
}

impl<R: Registrar> RegistrationCache<R> {
    /// `capacities` is in bytes, by [`Side`]. Without a monitor, nothing is cached after use.
    pub fn new(
        registrar: R,
        capacities: [usize; 2],
        monitor: Option<Box<dyn UnmapMonitor>>,
    ) -> Self {
        Self {
            registrar,
            monitor,
            entries: Slab::new(),
            pools: capacities.map(|capacity| Pool { capacity, ..Pool::default() }),
            active_ranges: FxHashMap::default(),
            retained_blocks: BTreeMap::new(),
            clock: 0,
            capacity_shortfall: None,
            counters: CacheCounters::default(),
        }
    }

    pub fn pinned_bytes(&self) -> usize {
        self.pools.iter().map(|pool| pool.pinned_bytes).sum()
    }

    pub fn peak_bytes(&self, side: Side) -> usize {
        self.pools[side as usize].peak_bytes
    }

    /// The pool that has run out of capacity since the last call, and the bytes that it required.
    pub fn take_capacity_shortfall(&mut self) -> Option<(Side, usize)> {
        self.capacity_shortfall.take()
    }

    pub fn has_monitor(&self) -> bool {
        self.monitor.is_some()
    }

    /// Whether a registration of `pages` can outlast its operation.
    pub fn can_cache(&self, pages: &Range<usize>) -> bool {
        self.has_monitor() || self.find_retained_block(pages).is_some()
    }

    /// Declares that `pages` stay mapped until [`Self::release_block`], so that registrations inside
    /// them are cached without a monitor.
    pub fn retain_block(&mut self, pages: Range<usize>) {
        self.retained_blocks.insert(pages.start, pages.end);
        for side in [Side::Send, Side::Receive] {
            self.activate_range(side, pages.clone());
        }
    }

    /// Does nothing unless a retained block begins at `start`.
    pub fn release_block(&mut self, start: usize) {
        let Some(end) = self.retained_blocks.remove(&start) else { return };
        for side in [Side::Send, Side::Receive] {
            self.deactivate_range(ActiveRange { side, pages: start..end });
        }
    }

    fn find_retained_block(&self, pages: &Range<usize>) -> Option<Range<usize>> {
        let (&start, &end) = self.retained_blocks.range(..=pages.start).next_back()?;
        (pages.end <= end).then_some(start..end)
    }

    /// Pins nothing yet.
    pub fn activate_range(&mut self, side: Side, pages: Range<usize>) -> ActiveRange {
        let pages = self.find_retained_block(&pages).unwrap_or(pages);
        let active_range = ActiveRange { side, pages };
        self.active_ranges.entry(active_range.clone()).or_default().operation_count += 1;
        active_range
    }

    pub fn deactivate_range(&mut self, active_range: ActiveRange) {
        let state = self.active_ranges.get_mut(&active_range).expect("a range is deactivated once");
        state.operation_count -= 1;
        if state.operation_count == 0 {
            self.active_ranges.remove(&active_range);
            let validity = Validity::ActiveRange(active_range.clone());
            self.invalidate_overlapping(active_range.side, &active_range.pages, |entry| {
                entry.validity == validity
            });
        }
    }

    /// Pins `pages` within `active_range`. `None` if the pool is full or registration fails.
    pub fn pin(
        &mut self,
        active_range: &ActiveRange,
        pages: Range<usize>,
    ) -> Option<Pin<R::Region>> {
        let is_synchronized = self.monitor.as_ref().is_none_or(|monitor| monitor.is_synchronized());
        self.process_unmap_events();
        let entry = match self.find_entry(active_range.side, &pages, is_synchronized) {
            Some(entry) => {
                self.counters.hits += 1;
                self.pools[active_range.side as usize].idle.remove(&self.entries[entry].idle_since);
                entry
            }
            None => {
                let added = self.add_entry(active_range, pages);
                self.counters.failures += u64::from(added.is_none());
                added?
            }
        };
        self.entries[entry].reference_count += 1;
        Some(Pin { region: self.entries[entry].region, entry })
    }

    pub fn unpin(&mut self, pin: Pin<R::Region>) {
        let entry = &mut self.entries[pin.entry];
        entry.reference_count -= 1;
        if entry.reference_count > 0 {
            return;
        }
        if entry.validity == Validity::Invalid {
            return self.invalidate(pin.entry);
        }
        self.clock += 1;
        entry.idle_since = self.clock;
        let side = entry.side;
        self.pools[side as usize].idle.insert(self.clock, pin.entry);
        if self.pools[side as usize].idle.len() > MAX_IDLE_ENTRIES {
            self.evict(side);
        }
    }

    /// Charges the receive pool for a registration that lookups never return, and evicts idle
    /// entries for it. A quarter of the pool is left for messages: beyond that the error is `ENOMEM`.
    pub fn register_permanently(
        &mut self,
        pinned_bytes: usize,
        register: impl Fn(&R) -> io::Result<R::Region>,
    ) -> io::Result<R::Region> {
        let Pool { permanent_bytes, capacity, .. } = self.pools[Side::Receive as usize];
        if pinned_bytes > capacity / 4 * 3 - permanent_bytes {
            self.counters.failures += 1;
            return Err(Errno::NOMEM.into());
        }
        let mut result = Err(Errno::NOMEM.into());
        loop {
            let fits_pool =
                pinned_bytes <= capacity - self.pools[Side::Receive as usize].pinned_bytes;
            if fits_pool {
                result = register(&self.registrar);
            }
            let needs_eviction =
                result.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::OutOfMemory);
            if !(needs_eviction
                && (self.evict(Side::Receive) || fits_pool && self.evict(Side::Send)))
            {
                break;
            }
            self.counters.evictions += 1;
        }
        let region = result.inspect_err(|_| self.counters.failures += 1)?;
        self.counters.registrations += 1;
        self.pools[Side::Receive as usize].charge_bytes(pinned_bytes);
        self.pools[Side::Receive as usize].permanent_bytes += pinned_bytes;
        Ok(region)
    }

    /// The arguments are the result and the size of a [`Self::register_permanently`].
    pub fn deregister_permanent(&mut self, region: R::Region, pinned_bytes: usize) {
        let pool = &mut self.pools[Side::Receive as usize];
        pool.pinned_bytes -= pinned_bytes;
        pool.permanent_bytes -= pinned_bytes;
        self.registrar.deregister(region);
    }

    /// Unpins what the application has unmapped, so that the kernel can reclaim that memory.
    #[inline]
    pub fn invalidate_unmapped(&mut self) {
        if self.monitor.as_ref().is_some_and(|monitor| monitor.has_events()) {
            self.process_unmap_events();
        }
    }

    /// Unpins one idle entry of either pool, if there is one.
    pub fn evict_any(&mut self) -> bool {
        self.evict(Side::Send) || self.evict(Side::Receive)
    }

    fn evict(&mut self, side: Side) -> bool {
        let Some((_, oldest)) = self.pools[side as usize].idle.pop_first() else { return false };
        self.invalidate(oldest);
        true
    }

    fn find_entry(&self, side: Side, pages: &Range<usize>, trusts_monitor: bool) -> Option<usize> {
        self.pools[side as usize].find_candidates(pages.end, pages.start + 1).find(|&entry| {
            let entry = &self.entries[entry];
            entry.pages.end >= pages.end
                && (trusts_monitor || entry.validity != Validity::Monitored)
        })
    }

    fn add_entry(&mut self, active_range: &ActiveRange, pages: Range<usize>) -> Option<usize> {
        let state =
            self.active_ranges.get_mut(active_range).filter(|state| !state.is_unregistrable)?;
        // Monitor before registering, so that no unmap between the two is missed.
        let start_monitoring = || {
            self.monitor.as_ref().is_some_and(|monitor| monitor.monitor_range(&active_range.pages))
        };
        let is_monitored = *state.is_monitored.get_or_insert_with(start_monitoring);
        let region = self.register(active_range, &pages)?;
        let pool = &mut self.pools[active_range.side as usize];
        pool.charge_bytes(pages.len());
        pool.max_entry_bytes = pool.max_entry_bytes.max(pages.len());
        pool.index.insert((pages.start, self.entries.vacant_key()));
        self.counters.registrations += 1;
        let validity = if is_monitored {
            Validity::Monitored
        } else {
            Validity::ActiveRange(active_range.clone())
        };
        let entry = Entry {
            side: active_range.side,
            pages,
            region,
            reference_count: 0,
            validity,
            idle_since: 0,
        };
        Some(self.entries.insert(entry))
    }

    /// Evicts idle entries until the registration succeeds or none remain.
    fn register(&mut self, active_range: &ActiveRange, pages: &Range<usize>) -> Option<R::Region> {
        let side = active_range.side;
        loop {
            let Pool { pinned_bytes: pinned, capacity, .. } = self.pools[side as usize];
            let fits_pool = pinned + pages.len() <= capacity;
            if fits_pool {
                match self.registrar.register(pages.clone(), side) {
                    Ok(region) => return Some(region),
                    Err(Errno::NOMEM | Errno::PERM) => {}
                    Err(_) => {
                        self.active_ranges.get_mut(active_range)?.is_unregistrable = true;
                        return None;
                    }
                }
            }
            self.capacity_shortfall
                .get_or_insert((side, pinned + active_range.pages.end - pages.start));
            // If other code has exhausted the memlock limit, receives have priority over sends.
            let may_evict_sends = fits_pool && side == Side::Receive;
            if !(may_evict_sends && self.evict(Side::Send) || self.evict(side)) {
                return None;
            }
            self.counters.evictions += 1;
        }
    }

    fn process_unmap_events(&mut self) {
        while let Some(pages) = self.monitor.as_ref().and_then(|monitor| monitor.pop_event()) {
            for side in [Side::Send, Side::Receive] {
                self.invalidate_overlapping(side, &pages, |_| true);
            }
        }
    }

    fn invalidate_overlapping(
        &mut self,
        side: Side,
        pages: &Range<usize>,
        is_affected: impl Fn(&Entry<R::Region>) -> bool,
    ) {
        let affected: Vec<_> = self.pools[side as usize]
            .find_candidates(pages.start, pages.end)
            .filter(|&entry_index| {
                self.entries[entry_index].pages.end > pages.start
                    && is_affected(&self.entries[entry_index])
            })
            .collect();
        affected.into_iter().for_each(|entry| self.invalidate(entry));
    }

    /// Removes an entry from the cache, and unpins it unless it is in use.
    fn invalidate(&mut self, entry_index: usize) {
        let entry = &mut self.entries[entry_index];
        let pool = &mut self.pools[entry.side as usize];
        entry.validity = Validity::Invalid;
        pool.index.remove(&(entry.pages.start, entry_index));
        if entry.reference_count == 0 {
            pool.idle.remove(&entry.idle_since);
            pool.pinned_bytes -= entry.pages.len();
            self.registrar.deregister(self.entries.remove(entry_index).region);
        }
    }
}
