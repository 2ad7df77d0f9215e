//! The types of the settings for RDMA.

use super::value::Value;

/// A size in bytes, or `None` for automatic sizing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PoolSize(pub Option<usize>);

impl Value for PoolSize {
    const ACCEPTS: &'static str = "auto, or a whole number of bytes, such as 64M";

    fn parse(text: &str) -> Option<Self> {
        if text == "auto" { Some(Self(None)) } else { usize::parse(text).map(Some).map(Self) }
    }

    fn to_text(&self) -> String {
        self.0.map_or("auto".to_owned(), |bytes| bytes.to_text())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PipelineDepth(pub usize);

impl Value for PipelineDepth {
    const ACCEPTS: &'static str = "a number from 1 up, or -1 for 64";

    fn parse(text: &str) -> Option<Self> {
        let depth = if text == "-1" { 64 } else { text.parse::<u32>().ok()? as usize };
        (depth > 0).then_some(Self(depth))
    }

    fn to_text(&self) -> String {
        self.0.to_string()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RailCount(pub usize);

impl Value for RailCount {
    const ACCEPTS: &'static str = "a number from 1 to 8";

    fn parse(text: &str) -> Option<Self> {
        text.parse().ok().filter(|count| (1..=8).contains(count)).map(Self)
    }

    fn to_text(&self) -> String {
        self.0.to_string()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LeavePinned(pub bool);

impl Value for LeavePinned {
    const ACCEPTS: &'static str = bool::ACCEPTS;

    /// Open MPI's -1 leaves the choice to the library.
    fn parse(text: &str) -> Option<Self> {
        if ["-1", "auto"].contains(&text) { Some(Self(true)) } else { bool::parse(text).map(Self) }
    }

    fn to_text(&self) -> String {
        self.0.to_text()
    }
}

/// The operations allowed in addition to sends, which are always used.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RdmaOperations {
    pub write: bool,
    pub read: bool,
}

impl Value for RdmaOperations {
    const ACCEPTS: &'static str =
        "a list of send, write and read, or Open MPI's flags as a number (2 is write, 4 is read)";

    fn parse(text: &str) -> Option<Self> {
        let bits = |item: &str| match item.trim().to_ascii_lowercase().as_str() {
            "send" => Some(1),
            "write" | "put" => Some(2),
            "read" | "get" => Some(4),
            number => number.parse::<u32>().ok(),
        };
        let flags = text.split(',').try_fold(0, |flags, item| Some(flags | bits(item)?))?;
        Some(Self { write: flags & 2 != 0, read: flags & 4 != 0 })
    }

    fn to_text(&self) -> String {
        let name_if = |is_allowed, name| if is_allowed { name } else { "" };
        ["send", name_if(self.write, ",write"), name_if(self.read, ",read")].concat()
    }
}

/// Declares a setting type that is `auto` or a decimal or hexadecimal number.
macro_rules! declare_optional_number {
    ($name:ident, $accepts:literal, $is_valid:expr) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub struct $name(pub Option<u32>);

        impl Value for $name {
            const ACCEPTS: &'static str = concat!("auto, or ", $accepts);

            fn parse(text: &str) -> Option<Self> {
                parse_optional_number(text, $is_valid).map(Self)
            }

            fn to_text(&self) -> String {
                self.0.map_or("auto".to_owned(), |number| number.to_string())
            }
        }
    };
}

fn parse_optional_number(text: &str, is_valid: fn(u32) -> bool) -> Option<Option<u32>> {
    let text = text.to_ascii_lowercase();
    let number = match text.strip_prefix("0x") {
        _ if text == "auto" => return Some(None),
        Some(digits) => u32::from_str_radix(digits, 16),
        None => text.parse(),
    };
    number.ok().filter(|&number| is_valid(number)).map(Some)
}

declare_optional_number!(ConnectionLimit, "a number from 2 up", |count| count >= 2);
declare_optional_number!(OptionalByte, "a number from 0 to 255", |value| value <= 255);
declare_optional_number!(ServiceLevel, "a number from 0 to 15", |level| level <= 15);
declare_optional_number!(PartitionKey, "a key such as 0x8001", |key| {
    key <= 0xFFFF && key & 0x7FFF != 0
});
declare_optional_number!(Mtu, "256, 512, 1024, 2048 or 4096", |bytes| {
    bytes.is_power_of_two() && (256..=4096).contains(&bytes)
});

/// Device names, each with a port number or 0 for any. An empty list means any device.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RdmaPorts(pub Vec<(String, u8)>);

impl RdmaPorts {
    /// A `port` of 0 stands for the whole device.
    pub fn includes(&self, device: &str, port: u8) -> bool {
        let matches = |(name, number): &(String, u8)| {
            name == device && (*number == 0 || port == 0 || *number == port)
        };
        self.0.is_empty() || self.0.iter().any(matches)
    }
}

impl Value for RdmaPorts {
    const ACCEPTS: &'static str =
        "auto, or a list of devices with or without a port, such as mlx5_0:1,mlx5_1";

    fn parse(text: &str) -> Option<Self> {
        let parse_item = |item: &str| {
            let (device, port) = item.split_once(':').unwrap_or((item, "0"));
            let device = Some(device.trim()).filter(|name| !["", "auto"].contains(name))?;
            Some((device.to_owned(), port.trim().parse().ok()?))
        };
        let items = text.split(',').filter(|item| text != "auto" && !item.trim().is_empty());
        let ports: Vec<_> = items.map(parse_item).collect::<Option<_>>()?;
        (text == "auto" || !ports.is_empty()).then_some(Self(ports))
    }

    fn to_text(&self) -> String {
        let format_item = |(device, port): &(String, u8)| match port {
            0 => device.clone(),
            port => format!("{device}:{port}"),
        };
        let items: Vec<_> = self.0.iter().map(format_item).collect();
        if items.is_empty() { "auto".to_owned() } else { items.join(",") }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn open_mpis_flags_map_onto_operations() {
        let cases =
            [("304", "send"), ("305", "send"), ("310", "send,write,read"), ("get", "send,read")];
        for (text, expected) in cases {
            assert_eq!(RdmaOperations::parse(text).unwrap().to_text(), expected, "{text}");
        }
        assert_eq!(RdmaOperations::parse("send,fetch"), None);
    }

    #[test]
    fn numbers_outside_their_range_are_rejected() {
        assert_eq!(PartitionKey::parse("0x800A"), Some(PartitionKey(Some(0x800A))));
        assert_eq!(ConnectionLimit::parse("AUTO"), Some(ConnectionLimit(None)));
        assert_eq!(PartitionKey::parse("0x8000"), None);
        assert_eq!(ConnectionLimit::parse("1"), None);
        assert_eq!(["0", "9"].map(RailCount::parse), [None; 2]);
        assert_eq!(ServiceLevel::parse("16"), None);
        assert_eq!(Mtu::parse("1500"), None);
    }
}
