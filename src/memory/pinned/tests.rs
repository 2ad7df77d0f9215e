//! The registration cache with real userfaultfd events and a mock registrar.

use ferry_memory::pinned::{MemoryMonitor, Registrar, RegistrationCache, Side};
use ferry_test_harness::{Skip, TestResult};
use rustix::io::Errno;
use rustix::mm::{self, Advice, MapFlags, MremapFlags, ProtFlags};
use std::cell::RefCell;
use std::ops::Range;
use std::process::ExitCode;
use std::rc::Rc;

const UNIT_BYTES: usize = 64 << 10;
const READ_WRITE: ProtFlags = ProtFlags::READ.union(ProtFlags::WRITE);

fn main() -> ExitCode {
    ferry_test_harness::run_tests![
        replacing_pages_invalidates_their_entry,
        shared_memory_is_not_cached,
        least_recently_used_entry_is_evicted_first,
        unmonitored_entry_is_shared_only_while_its_range_is_active,
        full_send_pool_rejects_sends_but_not_receives,
        retained_block_stays_registered_without_monitor,
    ]
}

/// The first address of each live registration.
#[derive(Clone, Default)]
struct MockRegistrar(Rc<RefCell<Vec<usize>>>);

impl Registrar for MockRegistrar {
    type Region = usize;

    fn register(&self, pages: Range<usize>, _: Side) -> Result<usize, Errno> {
        self.0.borrow_mut().push(pages.start);
        Ok(pages.start)
    }

    fn deregister(&self, region: usize) {
        let index = self.0.borrow().iter().position(|&start| start == region).unwrap();
        self.0.borrow_mut().remove(index);
    }
}

/// Four units between guard pages, so that the mapping merges with no other test's.
fn map_guarded(flags: MapFlags) -> usize {
    // SAFETY: the outer mapping is new.
    let outer = unsafe {
        mm::mmap_anonymous(
            std::ptr::null_mut(),
            6 * UNIT_BYTES,
            ProtFlags::empty(),
            MapFlags::PRIVATE,
        )
    };
    let start = outer.unwrap() as usize + UNIT_BYTES;
    map_fixed(start, 4 * UNIT_BYTES, flags);
    start
}

fn map_fixed(start: usize, len: usize, flags: MapFlags) {
    // SAFETY: the range is the calling test's own, and nothing refers to it.
    unsafe { mm::mmap_anonymous(start as _, len, READ_WRITE, flags | MapFlags::FIXED) }.unwrap();
}

fn create_monitored_cache(
    unit_count: usize,
) -> TestResult<(RegistrationCache<MockRegistrar>, MockRegistrar)> {
    let monitor = MemoryMonitor::start().map_err(|error| Skip(format!("userfaultfd: {error}")))?;
    let registrar = MockRegistrar::default();
    Ok((
        RegistrationCache::new(
            registrar.clone(),
            [unit_count * UNIT_BYTES; 2],
            Some(Box::new(monitor)),
        ),
        registrar,
    ))
}

/// One whole operation on a unit. Returns whether it had to register.
fn causes_registration(cache: &mut RegistrationCache<MockRegistrar>, start: usize) -> bool {
    let previous_count = cache.counters.registrations;
    let active_range = cache.activate_range(Side::Send, start..start + UNIT_BYTES);
    let pin = cache.pin(&active_range, start..start + UNIT_BYTES).unwrap();
    cache.unpin(pin);
    cache.deactivate_range(active_range);
    cache.counters.registrations > previous_count
}

fn replacing_pages_invalidates_their_entry() -> TestResult {
    let (mut cache, registrar) = create_monitored_cache(16)?;
    for method in ["MAP_FIXED", "MADV_DONTNEED", "MADV_FREE", "mremap"] {
        let start = map_guarded(MapFlags::PRIVATE);
        assert!(
            causes_registration(&mut cache, start) && !causes_registration(&mut cache, start),
            "{method}"
        );
        let (address, new_address) = (start as *mut _, map_guarded(MapFlags::PRIVATE) as *mut _);
        // SAFETY: the mappings are this test's own, and nothing refers to them.
        unsafe {
            match method {
                "MAP_FIXED" => map_fixed(start, UNIT_BYTES, MapFlags::PRIVATE),
                "MADV_DONTNEED" => mm::madvise(address, 1, Advice::LinuxDontNeed).unwrap(),
                "MADV_FREE" => mm::madvise(address, 1, Advice::LinuxFree).unwrap(),
                _ => {
                    let flags = MremapFlags::MAYMOVE | MremapFlags::DONTUNMAP;
                    mm::mremap_fixed(address, 4 * UNIT_BYTES, 4 * UNIT_BYTES, flags, new_address)
                        .unwrap();
                }
            }
        }
        assert!(causes_registration(&mut cache, start), "{method}");
        assert_eq!(
            registrar.0.borrow().iter().filter(|&&registered| registered == start).count(),
            1,
            "{method}"
        );
    }
    Ok(())
}

fn shared_memory_is_not_cached() -> TestResult {
    let (mut cache, registrar) = create_monitored_cache(16)?;
    assert!(causes_registration(&mut cache, map_guarded(MapFlags::SHARED)));
    assert!(registrar.0.borrow().is_empty());
    Ok(())
}

fn least_recently_used_entry_is_evicted_first() -> TestResult {
    let (mut cache, registrar) = create_monitored_cache(3)?;
    let start = map_guarded(MapFlags::PRIVATE);
    for unit in [0, 1, 2, 0, 3] {
        causes_registration(&mut cache, start + unit * UNIT_BYTES);
    }
    assert_eq!(*registrar.0.borrow(), [0, 2, 3].map(|unit| start + unit * UNIT_BYTES));
    assert_eq!(cache.take_capacity_shortfall(), Some((Side::Send, 4 * UNIT_BYTES)));
    Ok(())
}

fn unmonitored_entry_is_shared_only_while_its_range_is_active() -> TestResult {
    let registrar = MockRegistrar::default();
    let mut cache = RegistrationCache::new(registrar.clone(), [4 * UNIT_BYTES; 2], None);
    let (whole, half) = (2 * UNIT_BYTES..4 * UNIT_BYTES, 2 * UNIT_BYTES..3 * UNIT_BYTES);
    let long = cache.activate_range(Side::Send, whole.clone());
    let first = cache.pin(&long, whole.clone()).unwrap();
    cache.unpin(first);
    let short = cache.activate_range(Side::Send, half.clone());
    let shared = cache.pin(&short, half).unwrap();
    assert_eq!(cache.counters.registrations, 1);
    cache.deactivate_range(long);
    assert!(
        causes_registration(&mut cache, 3 * UNIT_BYTES),
        "the other half may have been replaced"
    );
    cache.unpin(shared);
    assert!(registrar.0.borrow().is_empty());
    Ok(())
}

fn full_send_pool_rejects_sends_but_not_receives() -> TestResult {
    let mut cache = RegistrationCache::new(MockRegistrar::default(), [UNIT_BYTES; 2], None);
    let [sends, receives] =
        [Side::Send, Side::Receive].map(|side| cache.activate_range(side, 0..2 * UNIT_BYTES));
    assert!(
        cache.pin(&sends, 0..UNIT_BYTES).is_some()
            && cache.pin(&sends, UNIT_BYTES..2 * UNIT_BYTES).is_none()
    );
    assert!(cache.pin(&receives, UNIT_BYTES..2 * UNIT_BYTES).is_some());
    Ok(())
}

fn retained_block_stays_registered_without_monitor() -> TestResult {
    let registrar = MockRegistrar::default();
    let mut cache = RegistrationCache::new(registrar.clone(), [16 * UNIT_BYTES; 2], None);
    let [first, second, outside] = [1, 2, 3].map(|index| index * UNIT_BYTES);
    cache.retain_block(first..outside);
    let registers = [first, second, outside].repeat(2).into_iter();
    let registers: Vec<_> = registers.map(|start| causes_registration(&mut cache, start)).collect();
    assert_eq!(registers, [true, true, true, false, false, true]);
    cache.release_block(first);
    assert!(registrar.0.borrow().is_empty());
    assert!(causes_registration(&mut cache, first) && causes_registration(&mut cache, first));
    Ok(())
}
