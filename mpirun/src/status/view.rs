//! The ranks' status replies as a table, and as JSON.

use ferry_bootstrap::status::{Activity, RankReply, RankStatus};
use ferry_report::wait_report::{Operation, Purpose};
use serde_json::{Value, json};

const NO_REPLY_TEXT: &str = "no answer: not yet in MPI, stopped or gone";

pub struct Job {
    pub name: String,
    pub mpirun_pid: Option<i32>,
    pub replies: Vec<RankReply>,
}

fn describe_activity(status: &RankStatus) -> String {
    match &status.activity {
        Activity::Waiting(wait) => format!("waiting in {}", wait.format_summary()),
        Activity::Communicating(call) => format!("making calls, last {call}"),
        Activity::Computing(call) => format!("computing, outside MPI since {call}"),
        Activity::Finalized => "past MPI_Finalize".to_owned(),
    }
}

pub fn format_job(job: &Job) -> String {
    let launcher =
        job.mpirun_pid.map_or("ranks on this machine".to_owned(), |pid| format!("mpirun {pid}"));
    format!("job {} ({launcher})\n{}", job.name, format_table(&job.replies))
}

pub fn format_table(replies: &[RankReply]) -> String {
    let heading =
        ["rank", "host", "pid", "posted", "sending", "unexpected", "pinned", "for", "doing"];
    let row = |(rank, status): &RankReply| match status {
        None => [&rank.to_string(), "", "", "", "", "", "", "", NO_REPLY_TEXT].map(str::to_owned),
        Some(status) => [
            rank.to_string(),
            status.host.clone(),
            status.pid.to_string(),
            status.posted_receives.to_string(),
            status.pending_sends.to_string(),
            status.unexpected_messages.to_string(),
            format!("{} kB", status.pinned_bytes >> 10),
            format!("{:.1} s", status.duration.as_secs_f32()),
            describe_activity(status),
        ],
    };
    let rows: Vec<_> =
        [heading.map(str::to_owned)].into_iter().chain(replies.iter().map(row)).collect();
    let widths: [usize; 8] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].len()).max().unwrap_or(0));
    let line = |[cells @ .., last]: &[String; 9]| {
        let cells: String =
            cells.iter().zip(widths).map(|(cell, width)| format!("{cell:>width$}  ")).collect();
        format!("{cells}{last}\n")
    };
    rows.iter().map(line).collect()
}

pub fn format_json(jobs: &[Job]) -> String {
    let job = |job: &Job| {
        let ranks: Vec<_> = job.replies.iter().map(build_rank_json).collect();
        json!({ "job": job.name, "mpirun_pid": job.mpirun_pid, "ranks": ranks })
    };
    format!("{:#}\n", json!({ "jobs": jobs.iter().map(job).collect::<Vec<_>>() }))
}

fn build_rank_json((rank, status): &RankReply) -> Value {
    let Some(status) = status else { return json!({ "rank": rank, "state": "silent" }) };
    let (state, call, operations) = match &status.activity {
        Activity::Waiting(wait) => ("waiting", &*wait.call, &*wait.operations),
        Activity::Communicating(call) => ("communicating", &**call, &[][..]),
        Activity::Computing(call) => ("computing", &**call, &[][..]),
        Activity::Finalized => ("finalized", "MPI_Finalize", &[][..]),
    };
    json!({
        "rank": rank,
        "host": status.host,
        "pid": status.pid,
        "state": state,
        "call": call,
        "seconds": status.duration.as_secs_f64(),
        "waits_for": operations.iter().map(build_operation_json).collect::<Vec<_>>(),
        "posted_receives": status.posted_receives,
        "pending_sends": status.pending_sends,
        "unexpected_messages": status.unexpected_messages,
        "unexpected_bytes": status.unexpected_bytes,
        "pinned_bytes": status.pinned_bytes,
    })
}

fn build_operation_json(operation: &Operation) -> Value {
    let (operation_name, tag) = match &operation.purpose {
        Purpose::Message { tag } => (if operation.is_send { "send" } else { "receive" }, *tag),
        Purpose::Collective { name, .. } | Purpose::Other(name) => (&**name, None),
    };
    json!({ "operation": operation_name, "peer": operation.peer.map(|peer| peer.0), "tag": tag, "communicator": operation.comm })
}
