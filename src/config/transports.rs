//! The list of transports that a job may use, by Ferry's names or a vendor's.

use super::value::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TransportKind {
    Shm,
    Libfabric,
    Verbs,
    Tcp,
}

use TransportKind::{Libfabric, Shm, Tcp, Verbs};

/// In order of preference.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Transports(pub Vec<TransportKind>);

/// The transports that `name` selects, and whether excluding `name` excludes them too.
fn resolve_transport_name(name: &str) -> Option<(&'static [TransportKind], bool)> {
    Some(match name.trim().to_ascii_lowercase().as_str() {
        "self" => (&[], true),
        "shm" | "sm" | "vader" => (&[Shm], true),
        "verbs" => (&[Verbs], true),
        "libfabric" => (&[Libfabric], true),
        "tcp" => (&[Tcp], true),
        // Vendors' layers over the same hardware. Users exclude them to disable only the layer.
        "smcuda" => (&[Shm], false),
        "openib" | "ucx" => (&[Verbs], false),
        "ofi" | "uct" | "ofa" | "dapl" | "tmi" | "usnic" | "ugni" | "portals4" => {
            (&[Libfabric, Verbs, Tcp], false)
        }
        _ => return None,
    })
}

impl Value for Transports {
    const ACCEPTS: &'static str = "a list of shm, libfabric, verbs and tcp in order of preference, or ^ and a list to exclude";

    fn parse(text: &str) -> Option<Self> {
        let excluded = text.strip_prefix('^');
        let mut selected = Vec::new();
        for name in excluded.unwrap_or(text).split([',', ':']) {
            let (kinds, is_exact) = resolve_transport_name(name)?;
            for kind in kinds.iter().filter(|_| is_exact || excluded.is_none()) {
                if !selected.contains(kind) {
                    selected.push(*kind);
                }
            }
        }
        let remaining = [Shm, Libfabric, Verbs, Tcp]
            .into_iter()
            .filter(|kind| !selected.contains(kind))
            .collect();
        Some(Self(if excluded.is_some() { remaining } else { selected }))
    }

    fn to_text(&self) -> String {
        let names: Vec<_> = self.0.iter().map(|kind| format!("{kind:?}").to_lowercase()).collect();
        if names.is_empty() { "self".to_owned() } else { names.join(",") }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn vendor_lists_map_to_transports() {
        for (text, expected) in [
            ("tcp,shm", "tcp,shm"),
            ("self,vader,openib", "shm,verbs"),
            ("self", "self"),
            ("^openib,uct,verbs", "shm,libfabric,tcp"),
            ("^sm, tcp, libfabric", "verbs"),
            ("shm:ofi", "shm,libfabric,verbs,tcp"),
            ("tcp,ofi", "tcp,libfabric,verbs"),
        ] {
            assert_eq!(Transports::parse(text).unwrap().to_text(), expected, "{text}");
        }
        for text in ["udp", "tcp,,shm", "tcp,^shm", "^"] {
            assert_eq!(Transports::parse(text), None, "{text}");
        }
    }
}
