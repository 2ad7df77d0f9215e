//! One unmap monitor for the caches of all rails, since a mapping belongs to one `userfaultfd`.

use ferry_memory::pinned::UnmapMonitor;
use std::cell::RefCell;
use std::ops::Range;
use std::rc::Rc;

struct SharedState {
    monitor: Box<dyn UnmapMonitor>,
    /// For each subscriber, the events that it has not yet popped.
    queues: Vec<RefCell<Vec<Range<usize>>>>,
}

struct Subscriber {
    state: Rc<SharedState>,
    index: usize,
}

/// Returns `count` monitors that each report every event of `monitor`, or none without it.
pub fn share_monitor(
    monitor: Option<Box<dyn UnmapMonitor>>,
    count: usize,
) -> Vec<Box<dyn UnmapMonitor>> {
    match monitor {
        Some(monitor) if count > 1 => {
            let state = Rc::new(SharedState { monitor, queues: vec![RefCell::default(); count] });
            (0..count)
                .map(|index| Box::new(Subscriber { state: state.clone(), index }) as _)
                .collect()
        }
        monitor => monitor.into_iter().collect(),
    }
}

impl UnmapMonitor for Subscriber {
    fn monitor_range(&self, pages: &Range<usize>) -> bool {
        self.state.monitor.monitor_range(pages)
    }

    fn is_synchronized(&self) -> bool {
        self.state.monitor.is_synchronized()
    }

    fn has_events(&self) -> bool {
        self.state.monitor.has_events() || !self.state.queues[self.index].borrow().is_empty()
    }

    fn pop_event(&self) -> Option<Range<usize>> {
        let SharedState { monitor, queues } = &*self.state;
        if let Some(pages) = monitor.pop_event() {
            queues.iter().for_each(|queue| queue.borrow_mut().push(pages.clone()));
        }
        queues[self.index].borrow_mut().pop()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct FixedEvents(RefCell<Vec<Range<usize>>>);

    impl UnmapMonitor for FixedEvents {
        fn monitor_range(&self, _: &Range<usize>) -> bool {
            true
        }

        fn is_synchronized(&self) -> bool {
            true
        }

        fn has_events(&self) -> bool {
            !self.0.borrow().is_empty()
        }

        fn pop_event(&self) -> Option<Range<usize>> {
            self.0.borrow_mut().pop()
        }
    }

    #[test]
    fn each_subscriber_gets_every_event() {
        let source = FixedEvents(vec![0..1, 2..3].into());
        for monitor in share_monitor(Some(Box::new(source)), 3) {
            assert!(monitor.has_events());
            let mut starts: Vec<_> =
                std::iter::from_fn(|| monitor.pop_event()).map(|pages| pages.start).collect();
            starts.sort_unstable();
            assert_eq!(starts, [0, 2]);
            assert!(!monitor.has_events());
        }
    }
}
