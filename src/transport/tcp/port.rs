//! The ports of `MPI_Open_port`: a name that contains addresses and a secret, and connections to
//! it.

use super::addresses::Addresses;
use super::connection_manager::{CONNECT_ATTEMPT_DELAY, ConnectionEvent, ConnectionManager};
use super::handshake::Identity;
use super::liveness::CHECK_PERIOD;
use crate::{ErrorKind, TransportError};
use ferry_bootstrap::job::generate_secret;
use ferry_bootstrap::remote_jobs::GlobalId;
use ferry_config::Settings;
use ferry_sys::tcp_socket::TcpSocket;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::Instant;

const SCHEME: &str = "ferry:";
/// The shortest `MPI_MAX_PORT_NAME` of any ABI, less the terminator.
const MAX_NAME_BYTES: usize = 255;
const SERVER_ID: GlobalId = 0;

type PortSecret = [u8; 16];

/// Either end of a port, until it has an authenticated socket.
pub struct Port {
    connection_manager: ConnectionManager,
    next_attempt: Instant,
    next_check: Instant,
}

impl Port {
    /// Returns the port and its name.
    pub fn open(settings: &Settings) -> Result<(Self, String), TransportError> {
        let (listener, endpoint) = Addresses::discover(settings, true)?.listen(settings)?;
        let secret = *generate_secret()
            .map_err(TransportError::from_bootstrap)?
            .first_chunk()
            .expect("a secret exceeds 16 bytes");
        let mut name = format!("{SCHEME}{}@{endpoint}", hex::encode(secret));
        while name.len() > MAX_NAME_BYTES {
            name.truncate(name.rfind(',').expect("only a list of addresses is that long"));
        }
        Ok((Self::new(SERVER_ID, secret, Some(listener))?, name))
    }

    pub fn connect(name: &str, settings: &Settings) -> Result<Self, TransportError> {
        let local_addresses = Addresses::discover(settings, true)?;
        let parsed = name.trim().strip_prefix(SCHEME).and_then(|rest| {
            let (secret, endpoint) = rest.split_once('@')?;
            let secret: PortSecret = hex::FromHex::from_hex(secret).ok()?;
            Some((
                secret,
                local_addresses
                    .parse_candidates(endpoint.as_bytes())
                    .filter(|all| !all.is_empty())?,
            ))
        });
        let (secret, addresses) = parsed.ok_or_else(|| {
            TransportError::new(
                ErrorKind::InvalidPort,
                "it is not a name from Ferry's MPI_Open_port",
            )
        })?;
        let initiator = GlobalId::from_le_bytes(
            *generate_secret()
                .map_err(TransportError::from_bootstrap)?
                .first_chunk()
                .expect("a secret exceeds 16 bytes"),
        ) | 1;
        let mut port = Self::new(initiator, secret, None)?;
        port.connection_manager.connect(SERVER_ID, addresses);
        Ok(port)
    }

    fn new(
        name: GlobalId,
        secret: PortSecret,
        listener: Option<TcpSocket>,
    ) -> Result<Self, TransportError> {
        let secret = blake3::derive_key("ferry port", &secret);
        let identity = Identity { name, get_shared_secret: Box::new(move |_| Some(secret)) };
        let connection_manager =
            ConnectionManager::new(identity, listener).map_err(super::make_setup_error)?;
        let now = Instant::now();
        Ok(Self {
            connection_manager,
            next_attempt: now + CONNECT_ATTEMPT_DELAY,
            next_check: now + CHECK_PERIOD,
        })
    }

    /// The next ready socket, or the connect error. Call this at least every [`CHECK_PERIOD`].
    pub fn poll(&mut self) -> Option<Result<TcpSocket, TransportError>> {
        if let Err(error) = self.connection_manager.process_events() {
            return Some(Err(TransportError::new(ErrorKind::ResourceExhausted, error)));
        }
        let now = Instant::now();
        if now >= self.next_attempt {
            self.next_attempt = now + CONNECT_ATTEMPT_DELAY;
            self.connection_manager.try_more_addresses();
        }
        if now >= self.next_check {
            self.next_check = now + CHECK_PERIOD;
            self.connection_manager.check_timeouts();
        }
        self.connection_manager.events.pop_front().map(|event| match event {
            ConnectionEvent::Connected(initiator, socket) => {
                self.connection_manager.remove_peer(initiator);
                Ok(socket)
            }
            ConnectionEvent::Unreachable(_, attempts) => Err(TransportError::new(
                ErrorKind::InvalidPort,
                format_args!("it is not open ({attempts})"),
            )),
        })
    }
}

/// Readable when [`Port::poll`] has work.
impl AsFd for Port {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.connection_manager.poller.as_fd()
    }
}
