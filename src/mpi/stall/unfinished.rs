//! The warning of `MPI_Finalize` about messages that were never received, and about receives that
//! never completed.

use super::describe::{find_comm, get_context_name};
use crate::point_to_point::partitioned;
use crate::{ANY_SOURCE, ANY_TAG, Mpi, file, window};
use ferry_bootstrap::launcher_protocol::Notice;
use ferry_protocol::Envelope;

/// The launcher prints only the first notice with this topic.
const TOPIC: &str = "warning: MPI_Finalize found unfinished communication";

pub fn warn_of_unfinished_communication(mpi: &Mpi) {
    let messages: Vec<_> = mpi.engine().iter_unexpected().map(|message| message.envelope).collect();
    let receives: Vec<_> = mpi.engine().iter_uncompleted_receives().collect();
    let parts: Vec<_> = [
        describe_envelopes(mpi, messages, "never received", "message"),
        describe_envelopes(mpi, receives, "never completed", "receive"),
    ]
    .into_iter()
    .flatten()
    .collect();
    if !parts.is_empty() {
        let detail = format!(
            "rank {} {}. Other ranks are not shown: mpirun --check lists all",
            mpi.own_process(),
            parts.join(", and ")
        );
        mpi.job().print_notice(Notice::with_detail(TOPIC, detail));
    }
}

/// Counts those of `envelopes` that are the application's, and describes the first.
fn describe_envelopes(
    mpi: &Mpi,
    mut envelopes: Vec<Envelope>,
    verb: &str,
    noun: &str,
) -> Option<String> {
    let mut is_application_context = rustc_hash::FxHashMap::default();
    envelopes.retain(|envelope| {
        *is_application_context
            .entry(envelope.context)
            .or_insert_with(|| is_application_message(mpi, *envelope))
    });
    let &Envelope { context, source, tag } = envelopes.first()?;
    let source = if source == ANY_SOURCE { "any source".into() } else { format!("rank {source}") };
    let tag = if tag == ANY_TAG { "any tag".into() } else { format!("tag {tag}") };
    let comm = match find_comm(mpi, context) {
        Some(_) => get_context_name(mpi, context),
        None => "a communicator that it has freed".to_owned(),
    };
    let subject = match envelopes.len() {
        1 => format!("a {noun}"),
        count => format!("{count} {noun}s, one of them"),
    };
    Some(format!("{verb} {subject} from {source} with {tag} on {comm}"))
}

fn is_application_message(mpi: &Mpi, envelope: Envelope) -> bool {
    !envelope.is_internal()
        && match find_comm(mpi, envelope.context) {
            Some(comm) => {
                window::find_name_by_comm(mpi, &comm).is_none()
                    && file::find_name_by_comm(mpi, &comm).is_none()
            }
            None => !partitioned::is_partitioned_context(envelope.context),
        }
}
