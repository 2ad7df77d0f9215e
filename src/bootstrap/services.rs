//! Published service names: one file each, in a directory that all of a user's jobs share.
//!
//! A publisher holds a lock on its file, so a name ends with its process however that ends.

use super::remote_jobs::GlobalId;
use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

/// The files for one service name. Each job has its own file, so that jobs do not conflict.
pub struct Service {
    directory: PathBuf,
    prefix: String,
    own_file: PathBuf,
}

/// Unpublishes the name when dropped.
pub struct Publication {
    path: PathBuf,
    lock: File,
}

impl Drop for Publication {
    fn drop(&mut self) {
        // Another rank may have unpublished and republished it.
        if self.lock.metadata().is_ok_and(|file| file.nlink() > 0) {
            let _ = fs::remove_file(&self.path);
        }
    }
}

impl Service {
    pub fn new(directory: PathBuf, name: &str, job: GlobalId) -> Self {
        let prefix = hex::encode(&blake3::hash(name.as_bytes()).as_bytes()[..16]);
        Self { own_file: directory.join(format!("{prefix}-{job:x}")), directory, prefix }
    }

    /// `None` if this job has published the name already.
    pub fn publish(&self, port: &str) -> io::Result<Option<Publication>> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.directory)?;
        if read_if_live(&self.own_file).is_some() {
            return Ok(None);
        }
        // The file has a temporary name until it is locked and complete.
        let temporary_path =
            self.directory.join(format!("draft-{}-{}", self.prefix, std::process::id()));
        let mut lock = File::options()
            .write(true)
            .create(true)
            .truncate(true)
            .mode(0o600)
            .open(&temporary_path)?;
        // Where the file system has no locks, a name lasts until it is unpublished.
        let _ = lock.try_lock();
        lock.write_all(port.as_bytes())?;
        lock.sync_data()?;
        fs::rename(temporary_path, &self.own_file)?;
        Ok(Some(Publication { path: self.own_file.clone(), lock }))
    }

    /// Returns whether this job had published the name.
    pub fn unpublish(&self) -> bool {
        fs::remove_file(&self.own_file).is_ok()
    }

    /// This job's port of that name, or else the one that was published last.
    pub fn lookup(&self) -> Option<String> {
        read_if_live(&self.own_file).or_else(|| {
            let entries = fs::read_dir(&self.directory).ok()?.flatten();
            let matching = entries
                .filter(|entry| entry.file_name().to_string_lossy().starts_with(&self.prefix));
            let live = matching.filter_map(|entry| {
                Some((entry.metadata().ok()?.modified().ok()?, read_if_live(&entry.path())?))
            });
            live.max().map(|(_, port)| port)
        })
    }
}

/// Removes the file if its publisher has exited.
fn read_if_live(path: &Path) -> Option<String> {
    let mut file = File::open(path).ok()?;
    match file.try_lock_shared() {
        Ok(()) => fs::remove_file(path).ok().and(None),
        Err(TryLockError::WouldBlock | TryLockError::Error(_)) => {
            let mut port = String::new();
            file.read_to_string(&mut port).ok().map(|_| port)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lookup_prefers_own_job_and_removes_stale_files() {
        let directory = tempfile::tempdir().unwrap();
        let service_for_job = |job| Service::new(directory.path().into(), "../a name", job);
        let first = service_for_job(1).publish("one").unwrap().unwrap();
        assert!(service_for_job(1).publish("again").unwrap().is_none());
        assert_eq!(service_for_job(2).lookup().as_deref(), Some("one"));
        let second = service_for_job(2).publish("two").unwrap().unwrap();
        assert_eq!(service_for_job(1).lookup().as_deref(), Some("one"));
        drop(first);
        assert_eq!(service_for_job(1).lookup().as_deref(), Some("two"));
        second.lock.unlock().unwrap();
        assert_eq!(service_for_job(1).lookup(), None);
        assert_eq!(fs::read_dir(directory.path()).unwrap().count(), 0);
    }
}
