//! Part of the memlock limit, reserved for the queues of future connections.
//!
//! The kernel has no reservation mechanism, so the only way to reserve is to pin. The same few
//! pages are registered many times, which counts against the limit and uses almost no memory.

use super::{AnonymousPages, Registrar, Side};
use rustix::io::Errno;

const CONNECTIONS_PER_REGION: usize = 16;

pub struct MemlockReservation<Region> {
    pages: AnonymousPages,
    bytes_per_connection: usize,
    /// Each registration, and the number of connections that it reserves for.
    regions: Vec<(Region, usize)>,
}

impl<Region: Copy> MemlockReservation<Region> {
    /// Reserves `connection_count * bytes_per_connection` bytes. The latter is a multiple of the
    /// page size.
    pub fn new(
        registrar: &impl Registrar<Region = Region>,
        bytes_per_connection: usize,
        connection_count: usize,
    ) -> Result<Self, Errno> {
        let mut reservation = Self {
            pages: AnonymousPages::new(bytes_per_connection * CONNECTIONS_PER_REGION)?,
            bytes_per_connection,
            regions: Vec::new(),
        };
        for reserved_count in (0..connection_count).step_by(CONNECTIONS_PER_REGION) {
            reservation.reserve(
                registrar,
                CONNECTIONS_PER_REGION.min(connection_count - reserved_count),
            )?;
        }
        Ok(reservation)
    }

    /// Releases the reservation of one connection. Returns `false` if none remains.
    pub fn release_connection(&mut self, registrar: &impl Registrar<Region = Region>) -> bool {
        let Some((region, connection_count)) = self.regions.pop() else { return false };
        registrar.deregister(region);
        if connection_count > 1 {
            // This fails only if another thread has just pinned the released bytes.
            let _ = self.reserve(registrar, connection_count - 1);
        }
        true
    }

    fn reserve(
        &mut self,
        registrar: &impl Registrar<Region = Region>,
        connection_count: usize,
    ) -> Result<(), Errno> {
        let start = self.pages.0.start;
        let region = registrar
            .register(start..start + connection_count * self.bytes_per_connection, Side::Send)?;
        self.regions.push((region, connection_count));
        Ok(())
    }
}
