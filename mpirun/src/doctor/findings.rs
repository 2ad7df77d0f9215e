//! Converts a probe job's result into findings with hints.

use super::host_info::{HostInfo, Port};
use super::job_result::JobResult;
use super::probe::MAX_PEER_COUNT;

/// With less, the buffers of typical applications do not stay registered.
const MIN_RECOMMENDED_MEMLOCK_BYTES: usize = 1 << 30;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    Ok,
    Warning,
    Failed,
}

#[derive(Clone, PartialEq)]
pub struct Finding {
    pub severity: Severity,
    pub check_name: &'static str,
    pub message: String,
    /// `None` if the check passed, or if `message` already contains a hint.
    pub hint: Option<&'static str>,
}

/// How ranks are launched on a host, which determines where their resource limits come from.
#[derive(Clone, Copy)]
pub enum LaunchMethod {
    Local,
    RemoteShell,
    Slurm,
}

impl Finding {
    pub fn new(severity: Severity, check_name: &'static str, message: impl Into<String>) -> Self {
        Self { severity, check_name, message: message.into(), hint: None }
    }

    pub fn with_hint(self, hint: &'static str) -> Self {
        Self { hint: Some(hint), ..self }
    }

    pub fn is_nonfatal(&self) -> bool {
        self.severity != Severity::Failed
    }
}

pub fn check_host(job: &JobResult, launch_method: LaunchMethod) -> Vec<Finding> {
    let Some(host_info) = &job.host_info else {
        return Vec::from_iter(check_error("start", job));
    };
    let method_description =
        ["on this machine", "through the remote shell", "through srun"][launch_method as usize];
    let mut findings = vec![
        Finding::new(Severity::Ok, "start", method_description),
        check_version(host_info),
        check_directory(host_info),
        check_rdma(host_info),
        check_memlock(host_info, launch_method),
    ];
    findings.extend(super::gpus::check_gpus(&host_info.gpu_names));
    if host_info.library.is_ok() {
        findings.push(check_error("shared memory", job).unwrap_or(check_shared_memory(job)));
    }
    findings
}

pub fn check_network(job: &JobResult, host_count: usize) -> Vec<Finding> {
    if let Some(failure) = check_error("network", job) {
        return vec![failure];
    }
    let pairs = match host_count - 1 <= MAX_PEER_COUNT {
        true => "each host reaches every other".into(),
        false => format!("each host reaches the next {MAX_PEER_COUNT}"),
    };
    let success =
        Finding::new(Severity::Ok, "network", format!("{pairs}, over {}", job.format_transports()));
    let warnings = job.notices.iter().map(|text| Finding::new(Severity::Warning, "network", text));
    [success].into_iter().chain(warnings).collect()
}

fn check_error(check_name: &'static str, job: &JobResult) -> Option<Finding> {
    Some(Finding::new(Severity::Failed, check_name, job.error.as_ref()?))
}

fn check_shared_memory(job: &JobResult) -> Finding {
    match job.format_transports().as_str() {
        "shm" => Finding::new(Severity::Ok, "shared memory", "two ranks exchange messages"),
        other => Finding::new(Severity::Warning, "shared memory", format!("two ranks use {other}"))
            .with_hint("put shm first in FERRY_TRANSPORTS; ferry info shows what sets that"),
    }
}

fn check_version(host_info: &HostInfo) -> Finding {
    let message = match &host_info.library {
        Ok(version) if version == crate::VERSION => {
            return Finding::new(Severity::Ok, "version", version);
        }
        Ok(version) => format!("the library is {version}, and mpirun is {}", crate::VERSION),
        Err(reason) => format!("the library does not load: {reason}"),
    };
    Finding::new(Severity::Failed, "version", message)
        .with_hint("install the whole of one Ferry, at the same path on every host")
}

fn check_directory(host_info: &HostInfo) -> Finding {
    match &host_info.directory_error {
        None => Finding::new(Severity::Ok, "paths", "Ferry and the working directory are there"),
        Some(error) => Finding::new(Severity::Warning, "paths", error)
            .with_hint("start jobs from a shared file system, or name a directory with -wdir"),
    }
}

fn check_rdma(host_info: &HostInfo) -> Finding {
    let describe = |port: &Port| format!("{} ({}, {})", port.name, port.link_layer, port.state);
    let ports = host_info.rdma_ports.iter().map(describe).collect::<Vec<_>>().join(", ");
    let warning =
        |problem: &str| Finding::new(Severity::Warning, "RDMA", format!("{ports}: {problem}"));
    if let Some((adapter, load_result)) = &host_info.libfabric {
        match load_result {
            Ok(()) => Finding::new(Severity::Ok, "RDMA", format!("{adapter}, through libfabric")),
            Err(error) => Finding::new(Severity::Warning, "RDMA", format!("{adapter}: {error}"))
                .with_hint("install the adapter vendor's libfabric, or add it to LD_LIBRARY_PATH"),
        }
    } else if host_info.rdma_ports.is_empty() {
        Finding::new(Severity::Ok, "RDMA", "no device, so other hosts are reached over TCP")
    } else if !host_info.rdma_ports.iter().any(|port| port.state == "ACTIVE") {
        warning("no port is active").with_hint(
            "if DOWN, check the cable and ip link; if INIT, start a subnet manager such as opensm",
        )
    } else if !host_info.can_open_rdma {
        warning("this user cannot open /dev/infiniband/uverbs*")
            .with_hint("load ib_uverbs and install rdma-core; in a container, pass the devices in")
    } else if let Some(error) = &host_info.verbs_error {
        warning(error).with_hint(
            "install libibverbs1, librdmacm1 and ibverbs-providers, and use a Ferry that was \
             built where libibverbs-dev was installed",
        )
    } else {
        Finding::new(Severity::Ok, "RDMA", ports)
    }
}

fn check_memlock(host_info: &HostInfo, launch_method: LaunchMethod) -> Finding {
    let Some(limit) = host_info.memlock_limit else {
        return Finding::new(Severity::Ok, "memlock", "unlimited");
    };
    let message = format!("{} kB", limit >> 10);
    if limit >= MIN_RECOMMENDED_MEMLOCK_BYTES {
        return Finding::new(Severity::Ok, "memlock", message);
    }
    if host_info.rdma_ports.is_empty() && host_info.libfabric.is_none() {
        return Finding::new(
            Severity::Ok,
            "memlock",
            message + ", which only RDMA would need more of",
        );
    }
    Finding::new(Severity::Warning, "memlock", message + ", which slows large messages").with_hint(
        match launch_method {
            LaunchMethod::Local => {
                "put \"* - memlock unlimited\" in /etc/security/limits.conf, and log in again"
            }
            LaunchMethod::RemoteShell => {
                "put \"* - memlock unlimited\" in /etc/security/limits.conf and \"UsePAM yes\" in \
             sshd_config, or LimitMEMLOCK=infinity in sshd's systemd unit"
            }
            LaunchMethod::Slurm => {
                "put LimitMEMLOCK=infinity in slurmd's systemd unit, and \
             PropagateResourceLimitsExcept=MEMLOCK in slurm.conf"
            }
        },
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn create_healthy_host(port_state: &str) -> HostInfo {
        let [name, link_layer, state] = ["mlx5_0:1", "InfiniBand", port_state].map(String::from);
        HostInfo {
            library: Ok(crate::VERSION.into()),
            directory_error: None,
            memlock_limit: Some(64 << 10),
            rdma_ports: vec![Port { name, link_layer, state }],
            can_open_rdma: true,
            verbs_error: None,
            libfabric: None,
            gpu_names: Ok(Vec::new()),
        }
    }

    #[test]
    fn each_rdma_error_has_its_own_hint() {
        let active = || create_healthy_host("ACTIVE");
        assert_eq!(check_rdma(&active()).severity, Severity::Ok);
        let load_result = ferry_sys::shared_object::load_symbol("absent.so".as_ref(), c"absent");
        let libfabric = Some((ferry_sys::libfabric::Adapter::Efa, load_result.map(drop)));
        for (finding, hint) in [
            (check_rdma(&HostInfo { libfabric, ..active() }), "vendor's libfabric"),
            (check_rdma(&create_healthy_host("INIT")), "opensm"),
            (check_rdma(&HostInfo { can_open_rdma: false, ..active() }), "ib_uverbs"),
            (
                check_rdma(&HostInfo { verbs_error: Some("no file".into()), ..active() }),
                "libibverbs1",
            ),
            (check_memlock(&active(), LaunchMethod::RemoteShell), "UsePAM"),
            (check_memlock(&active(), LaunchMethod::Slurm), "PropagateResourceLimitsExcept"),
        ] {
            assert_eq!(finding.severity, Severity::Warning);
            assert!(finding.hint.unwrap().contains(hint), "{}", finding.message);
        }
    }

    #[test]
    fn a_library_of_another_version_fails() {
        let host_info =
            HostInfo { library: Ok("Ferry 0.0.1".into()), ..create_healthy_host("ACTIVE") };
        assert_eq!(check_version(&host_info).severity, Severity::Failed);
    }
}
