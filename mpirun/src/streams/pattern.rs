//! A line prefix or a file name, with fields that depend on the rank or the time.

use crate::sys;
use ferry_bootstrap::layout::Layout;
use serde::{Deserialize, Serialize};
use std::ffi::OsString;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Field {
    Text(OsString),
    Rank,
    /// With leading zeros, to as many digits as the job's size has.
    PaddedRank,
    Host,
    Node,
    ElapsedSeconds,
    Date,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Pattern(pub Vec<Field>);

/// Seconds since the Unix epoch.
#[derive(Clone, Copy, Default)]
pub struct Time {
    pub start_seconds: u64,
    pub current_seconds: u64,
}

impl Field {
    pub fn from_text(text: impl Into<OsString>) -> Self {
        Self::Text(text.into())
    }
}

impl Pattern {
    /// Hydra's syntax. `None` if `%` precedes an unknown letter.
    pub fn parse(text: &str) -> Option<Self> {
        let (mut fields, mut rest) = (Vec::new(), text);
        while let Some((literal, tail)) = rest.split_once('%') {
            let field = match tail.chars().next()? {
                'r' => Field::Rank,
                'h' => Field::Host,
                'p' => Field::Node,
                't' => Field::ElapsedSeconds,
                // Hydra numbers spawned jobs, and the first job is 0.
                'g' => Field::from_text("0"),
                '%' => Field::from_text("%"),
                _ => return None,
            };
            fields.extend([Field::from_text(literal), field]);
            rest = &tail[1..];
        }
        fields.push(Field::from_text(rest));
        Some(Self(fields))
    }

    /// Whether it is the same for every rank at all times.
    pub fn is_constant(&self) -> bool {
        self.0.iter().all(|field| matches!(field, Field::Text(_)))
    }

    /// Replaces the fields that do not depend on the time.
    pub fn bind_rank(&self, rank: u32, layout: &Layout) -> Self {
        let width = layout.size().to_string().len();
        let bind = |field: &Field| match field {
            Field::Rank => Field::from_text(rank.to_string()),
            Field::PaddedRank => Field::from_text(format!("{rank:0width$}")),
            Field::Host => Field::from_text(layout.host_of(rank)),
            Field::Node => Field::from_text(layout.node_of(rank).to_string()),
            other => other.clone(),
        };
        Self(self.0.iter().map(bind).collect())
    }

    /// Call [`Self::bind_rank`] first, unless the pattern is constant.
    pub fn render(&self, time: Time) -> OsString {
        let render = |field: &Field| match field {
            Field::Text(text) => text.clone(),
            Field::ElapsedSeconds => {
                time.current_seconds.saturating_sub(time.start_seconds).to_string().into()
            }
            Field::Date => sys::format_local_time(time.current_seconds).into(),
            _ => unreachable!("{field:?} is bound to a rank"),
        };
        self.0.iter().map(render).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fields_are_replaced() {
        let layout = Layout::new((0..10).map(|rank| rank / 5), |node| format!("host{node}"));
        let mut pattern = Pattern::parse("é%r %h %p %g %t 100%% ").unwrap();
        pattern.0.push(Field::PaddedRank);
        let text =
            pattern.bind_rank(7, &layout).render(Time { start_seconds: 5, current_seconds: 8 });
        assert_eq!(text, "é7 host1 1 0 3 100% 07");
        assert_eq!((Pattern::parse("%é"), Pattern::parse("a%")), (None, None));
    }
}
