//! Which interfaces and ports TCP may use.

use super::value::Value;
use ipnet::IpNet;
use std::net::IpAddr;
use std::ops::RangeInclusive;

#[derive(Clone, Debug, PartialEq, Eq)]
enum Pattern {
    All,
    Name(String),
    Subnet(IpNet),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Interfaces(Vec<Pattern>);

impl Interfaces {
    /// The index of the first pattern that matches the interface `name` or `address`.
    pub fn position(&self, name: &str, address: IpAddr) -> Option<usize> {
        self.0.iter().position(|pattern| match pattern {
            Pattern::All => true,
            Pattern::Name(pattern_name) => pattern_name == name,
            Pattern::Subnet(subnet) => subnet.contains(&address),
        })
    }
}

impl Value for Interfaces {
    const ACCEPTS: &'static str =
        "all, none, or a list of interfaces and subnets, such as eth0,10.1.0.0/16";

    fn parse(text: &str) -> Option<Self> {
        let pattern = |item: &str| match item {
            "" => None,
            "all" => Some(Pattern::All),
            _ if item.contains('/') => item.parse().ok().map(Pattern::Subnet),
            _ => Some(match item.parse::<IpAddr>() {
                Ok(address) => Pattern::Subnet(address.into()),
                Err(_) => Pattern::Name(item.to_owned()),
            }),
        };
        let items = text.split(',').map(str::trim).filter(|&item| item != "none");
        items.map(pattern).collect::<Option<_>>().map(Self)
    }

    fn to_text(&self) -> String {
        let format_pattern = |pattern: &Pattern| match pattern {
            Pattern::All => "all".to_owned(),
            Pattern::Name(name) => name.clone(),
            Pattern::Subnet(subnet) => subnet.to_string(),
        };
        let items: Vec<_> = self.0.iter().map(format_pattern).collect();
        if items.is_empty() { "none".to_owned() } else { items.join(",") }
    }
}

/// The ports to try in order. Port 0 selects an ephemeral port.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ports(pub RangeInclusive<u16>);

impl Value for Ports {
    const ACCEPTS: &'static str = "any, or a range of ports such as 50000-50100";

    fn parse(text: &str) -> Option<Self> {
        if ["any", "0:0"].contains(&text) {
            return Some(Self(0..=0));
        }
        let (first, last) = text.split_once(['-', ':']).unwrap_or((text, text));
        let (first, last) = (first.parse().ok()?, last.parse().ok()?);
        (0 < first && first <= last).then_some(Self(first..=last))
    }

    fn to_text(&self) -> String {
        match (self.0.start(), self.0.end()) {
            (0, _) => "any".to_owned(),
            (first, last) => format!("{first}-{last}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn interfaces_match_by_name_or_subnet() {
        let list = Interfaces::parse("ib0, 10.1.0.0/16,fd00::1").unwrap();
        let position = |name, address: &str| list.position(name, address.parse().unwrap());
        assert_eq!(position("ib0", "10.1.2.3"), Some(0));
        assert_eq!(position("eth0", "10.1.2.3"), Some(1));
        assert_eq!(position("eth0", "fd00::1"), Some(2));
        assert_eq!(position("eth0", "10.2.2.3"), None);
        assert_eq!(Interfaces::parse("10.1.0.0/33"), None);
    }

    #[test]
    fn port_ranges_are_checked() {
        assert_eq!(Ports::parse("50000:50009"), Some(Ports(50000..=50009)));
        assert_eq!(Ports::parse("50000"), Some(Ports(50000..=50000)));
        for text in ["9-1", "0-10", "1-65536", "-5", "x"] {
            assert_eq!(Ports::parse(text), None, "{text}");
        }
    }
}
