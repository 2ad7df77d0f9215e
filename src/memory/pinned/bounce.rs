//! Permanently pinned bounce buffers, so that any message completes however low the limit is.

use super::{AnonymousPages, Registrar, Side};
use rustix::io::Errno;

pub struct BounceBuffers<Region> {
    pub region: Region,
    pages: AnonymousPages,
    size: usize,
    count: usize,
}

impl<Region> BounceBuffers<Region> {
    pub const MIN_COUNT: usize = 2;

    /// Up to `count` buffers of `size` bytes: fewer, if the kernel cannot pin that many.
    pub fn new(
        registrar: &impl Registrar<Region = Region>,
        side: Side,
        size: usize,
        mut count: usize,
    ) -> Result<Self, Errno> {
        loop {
            let pages = AnonymousPages::new(size * count)?;
            match registrar.register(pages.0.clone(), side) {
                Ok(region) => return Ok(Self { region, pages, size, count }),
                Err(error) if count <= Self::MIN_COUNT => return Err(error),
                Err(_) => count = Self::MIN_COUNT.max(count / 2),
            }
        }
    }

    pub fn count(&self) -> usize {
        self.count
    }

    pub fn pinned_bytes(&self) -> usize {
        self.pages.0.len()
    }

    #[inline]
    pub fn address(&self, buffer: u32) -> *mut u8 {
        assert!((buffer as usize) < self.count);
        (self.pages.0.start + buffer as usize * self.size) as *mut u8
    }
}
