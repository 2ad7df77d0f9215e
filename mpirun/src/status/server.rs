//! `mpirun`'s side of `ferry status`: accepts clients and gathers the nodes' replies.

use crate::link;
use ferry_bootstrap::status::RankReply;
use ferry_sys::packet_socket::PeerCredentials;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::time::{Duration, Instant};

const GATHER_TIMEOUT: Duration = Duration::from_secs(2);
const CLIENT_WRITE_TIMEOUT: Duration = Duration::from_secs(1);

pub struct StatusServer {
    listener: UnixListener,
    clients: Vec<UnixStream>,
    /// By rank.
    replies: Vec<RankReply>,
    reply_count: usize,
    /// Set while replies are being gathered.
    deadline: Option<Instant>,
}

impl StatusServer {
    pub fn bind(job: &str, rank_count: u32) -> io::Result<Self> {
        let listener = UnixListener::bind_addr(&super::get_job_socket_address(job)?)?;
        listener.set_nonblocking(true)?;
        let replies = (0..rank_count).map(|rank| (rank, None)).collect();
        Ok(Self { listener, clients: Vec::new(), replies, reply_count: 0, deadline: None })
    }

    /// Returns whether a client of the job's owner or of root was accepted.
    pub fn accept_client(&mut self) -> bool {
        let is_owner = |client: &UnixStream| {
            PeerCredentials::from_socket(client).is_ok_and(|it| it.is_own_user_or_root())
        };
        let client = self.listener.accept().ok().filter(|(client, _)| is_owner(client));
        client.map(|(client, _)| self.clients.push(client)).is_some()
    }

    /// Returns whether the nodes must be queried; false if a query is in progress.
    pub fn begin_query(&mut self) -> bool {
        let is_new = self.deadline.is_none();
        if is_new {
            self.replies.iter_mut().for_each(|reply| reply.1 = None);
            (self.reply_count, self.deadline) = (0, Some(Instant::now() + GATHER_TIMEOUT));
        }
        is_new
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.deadline
    }

    pub fn record_replies(&mut self, replies: Vec<RankReply>) {
        self.reply_count += replies.len();
        replies.into_iter().for_each(|(rank, status)| self.replies[rank as usize].1 = status);
    }

    /// Once all replies have arrived or the deadline expires, sends them to the clients and returns
    /// them.
    pub fn finish_query(&mut self) -> Option<&[RankReply]> {
        self.deadline
            .take_if(|time| self.reply_count >= self.replies.len() || *time <= Instant::now())?;
        for client in self.clients.drain(..) {
            // A client that has disconnected or does not read must not affect the job.
            let _ = client
                .set_write_timeout(Some(CLIENT_WRITE_TIMEOUT))
                .and_then(|()| link::send(&client, &self.replies));
        }
        Some(&self.replies)
    }
}

impl AsFd for StatusServer {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.listener.as_fd()
    }
}
