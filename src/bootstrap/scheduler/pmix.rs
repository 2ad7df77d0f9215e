//! Launchers that implement PMIx, such as `srun --mpi=pmix`.

use super::{KeyValueStore, ProcessInfo};
use crate::error::BootstrapError;
use ferry_config::{Environment, Settings};
use ferry_sys::libpmix::{Client, RANK_WILDCARD, Scope, Value};
use std::collections::BTreeSet;

pub struct Pmix(Client);

impl Pmix {
    pub(super) fn connect(
        environment: &Environment,
    ) -> Result<(Self, ProcessInfo), BootstrapError> {
        let client = Client::open(&Settings::read(environment)?.pmix_library)
            .map_err(BootstrapError::PmixUnavailable)?;
        let number = |rank, key| match client.get(rank, key)? {
            Value::Number(number) => Ok(number),
            Value::Bytes(_) => Err(BootstrapError::PmixNumberMissing { key }),
        };
        let (rank, size) = (client.rank(), number(RANK_WILDCARD, "pmix.job.size")?);
        let local_ranks = match client.get(RANK_WILDCARD, "pmix.lpeers")? {
            Value::Bytes(list) => parse_rank_list(&list),
            Value::Number(_) => None,
        };
        let local_ranks = local_ranks.filter(|ranks| ranks.contains(&rank));
        let process_info = ProcessInfo {
            rank,
            size,
            app_number: number(rank, "pmix.appnum").unwrap_or(0),
            universe_size: number(RANK_WILDCARD, "pmix.univ.size").unwrap_or(size),
            local_ranks: local_ranks.ok_or(BootstrapError::InconsistentLocalRanks { rank })?,
        };
        Ok((Self(client), process_info))
    }
}

/// Returns the ranks of a comma-separated list in ascending order.
fn parse_rank_list(list: &[u8]) -> Option<Vec<u32>> {
    let ranks = str::from_utf8(list).ok()?.split(',').map(|rank| rank.trim().parse().ok());
    ranks.collect::<Option<BTreeSet<_>>>().map(Vec::from_iter)
}

impl KeyValueStore for Pmix {
    fn put(&self, key: &str, value: &[u8]) -> Result<(), BootstrapError> {
        Ok(self.0.put(Scope::Job, &format!("ferry.{key}"), value)?)
    }

    fn put_for_node(&self, key: &str, value: &[u8]) -> Result<(), BootstrapError> {
        Ok(self.0.put(Scope::Node, &format!("ferry.{key}"), value)?)
    }

    fn fence(&self) -> Result<(), BootstrapError> {
        Ok(self.0.commit_and_fence()?)
    }

    fn get(&self, rank: u32, key: &str) -> Result<Vec<u8>, BootstrapError> {
        match self.0.get(rank, &format!("ferry.{key}"))? {
            Value::Bytes(bytes) => Ok(bytes),
            Value::Number(_) => Err(BootstrapError::PmixValueMalformed { key: key.into() }),
        }
    }

    fn finalize(&self) {
        self.0.finalize();
    }

    fn abort(&self, code: i32) {
        self.0.abort(code);
    }
}
