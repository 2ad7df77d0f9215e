//! The declaration of the counters that `FERRY_STATS` prints and `MPI_T` reads.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CounterClass {
    /// A number of events.
    Counter,
    /// A sum of sizes.
    Aggregate,
    HighWatermark,
}

#[derive(Clone, Copy)]
pub struct CounterDeclaration {
    /// The name of its `MPI_T` performance variable, on which tools depend.
    pub name: &'static str,
    /// Its text in the output of `FERRY_STATS`.
    pub label: &'static str,
    pub class: CounterClass,
}

impl CounterClass {
    pub const fn declare(self, name: &'static str, label: &'static str) -> CounterDeclaration {
        CounterDeclaration { name, label, class: self }
    }
}
