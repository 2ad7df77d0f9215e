//! The names of the collective algorithms, and the settings that override their selection.

use super::value::Value;
use algorithms::*;

macro_rules! declare_algorithms {
    ($($collective:ident: $type:ident {
        $first:ident $first_name:literal $(, $variant:ident $name:literal)* $(,)?
    })+) => {
        /// The algorithms of each collective that has more than one.
        pub mod algorithms {
            $(
                #[derive(Clone, Copy, Debug, PartialEq, Eq)]
                pub enum $type { $first, $($variant),* }

                impl $type {
                    pub(super) const ALL: &[Self] = &[Self::$first, $(Self::$variant),*];

                    /// `collective:algorithm`, as in the setting.
                    pub fn name(self) -> &'static str {
                        match self {
                            Self::$first => concat!(stringify!($collective), ":", $first_name),
                            $(Self::$variant => concat!(stringify!($collective), ":", $name),)*
                        }
                    }
                }
            )+
        }

        /// The algorithm that is forced for each collective, if any.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        pub struct ForcedAlgorithms {
            $(pub $collective: Option<$type>,)+
        }

        impl ForcedAlgorithms {
            pub const NONE: Self = Self { $($collective: None,)+ };
        }

        impl Value for ForcedAlgorithms {
            const ACCEPTS: &'static str = concat!(
                "auto, or a comma-separated list of COLLECTIVE:ALGORITHM from",
                $(" ", stringify!($collective), ":{", $first_name, $(", ", $name,)* "}",)+
            );

            fn parse(text: &str) -> Option<Self> {
                let mut forced = Self::default();
                if text.eq_ignore_ascii_case("auto") {
                    return Some(forced);
                }
                for entry in text.split(',').map(str::trim) {
                    let is_known = false $(| $type::ALL
                        .iter()
                        .find(|algorithm| algorithm.name().eq_ignore_ascii_case(entry))
                        .map(|&algorithm| forced.$collective = Some(algorithm))
                        .is_some())+;
                    is_known.then_some(())?;
                }
                Some(forced)
            }

            /// The full list is too long for an error, so this covers only the first invalid entry.
            fn describe_expected(text: &str) -> &'static str {
                let entry = text.split(',').find(|entry| Self::parse(entry).is_none());
                let collective = entry.and_then(|entry| entry.trim().split(':').next());
                match collective.unwrap_or_default().to_ascii_lowercase().as_str() {
                    $(stringify!($collective) => {
                        concat!(stringify!($collective), ":{", $first_name, $(",", $name,)* "}")
                    })+
                    _ => concat!(
                        "auto, or a comma-separated list of COLLECTIVE:ALGORITHM, where COLLECTIVE is one of:",
                        $(" ", stringify!($collective),)+
                    ),
                }
            }

            fn to_text(&self) -> String {
                let names = [$(self.$collective.map($type::name)),+];
                let names: Vec<_> = names.into_iter().flatten().collect();
                if names.is_empty() { "auto".to_owned() } else { names.join(",") }
            }
        }
    };
}

declare_algorithms! {
    barrier: Barrier {
        SharedMemory "shared_memory",
        Linear "linear",
        Knomial "knomial",
        Hierarchical "hierarchical",
        Dissemination "dissemination",
    }
    bcast: Bcast {
        SharedMemory "shared_memory",
        Hierarchical "hierarchical",
        ScatterAllgather "scatter_allgather",
        Knomial "knomial",
        Binomial "binomial",
    }
    gather: Gather { SharedMemory "shared_memory", Knomial "knomial", Binomial "binomial", Linear "linear" }
    scatter: Scatter { SharedMemory "shared_memory", Knomial "knomial", Binomial "binomial", Linear "linear" }
    allgather: Allgather {
        SharedMemory "shared_memory",
        Hierarchical "hierarchical",
        GatherBcast "gather_bcast",
        Linear "linear",
    }
    alltoall: Alltoall { SharedMemory "shared_memory", Bruck "bruck", Pairwise "pairwise", Linear "linear" }
    reduce: Reduce {
        SharedMemory "shared_memory",
        SegmentedBinomial "segmented_binomial",
        Hierarchical "hierarchical",
        Rabenseifner "rabenseifner",
        Binomial "binomial",
    }
    allreduce: Allreduce {
        SharedMemory "shared_memory",
        SegmentedBinomial "segmented_binomial",
        Hierarchical "hierarchical",
        Rabenseifner "rabenseifner",
        Linear "linear",
        LinearReduceBcast "linear_reduce_bcast",
        BinomialReduceBcast "binomial_reduce_bcast",
        RecursiveDoubling "recursive_doubling",
    }
    reduce_scatter: ReduceScatter {
        SharedMemory "shared_memory",
        SegmentedBinomial "segmented_binomial",
        ReduceScatterv "reduce_scatterv",
        Linear "linear",
    }
    scan: Scan { SharedMemory "shared_memory", RecursiveDoubling "recursive_doubling" }
}

/// A boolean that Ferry determines itself if it is `None`.
impl Value for Option<bool> {
    const ACCEPTS: &'static str = "auto, yes or no";

    fn parse(text: &str) -> Option<Self> {
        if text.eq_ignore_ascii_case("auto") { Some(None) } else { bool::parse(text).map(Some) }
    }

    fn to_text(&self) -> String {
        self.map_or("auto", |value| if value { "yes" } else { "no" }).to_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_are_normalized_and_the_last_entry_for_a_collective_applies() {
        for (text, expected) in [
            ("AUTO", "auto"),
            ("allreduce:linear, Bcast:Binomial", "bcast:binomial,allreduce:linear"),
            ("gather:linear,gather:knomial", "gather:knomial"),
        ] {
            assert_eq!(ForcedAlgorithms::parse(text).unwrap().to_text(), expected);
        }
    }

    #[test]
    fn error_lists_the_valid_names_for_the_invalid_entry() {
        let describe = ForcedAlgorithms::describe_expected;
        assert_eq!(
            describe("bcast:binomial, gather:x"),
            "gather:{shared_memory,knomial,binomial,linear}"
        );
        assert!(describe("neighbor:linear").contains("one of: barrier bcast"));
    }

    #[test]
    fn unknown_collectives_and_algorithms_are_rejected() {
        for text in ["bcast", "binomial", "bcast:bruck", "scan:linear", "bcast:binomial,"] {
            assert_eq!(ForcedAlgorithms::parse(text), None, "{text}");
        }
    }
}
