//! What ranks report to users: waits, deadlocks, findings and profiles, as data and as text.

pub mod findings;
pub mod profile;
pub mod wait_report;
