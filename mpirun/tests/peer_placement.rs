//! Compares `--dry-run` with the other launchers' own maps, on generated command lines and
//! synthetic topologies. A line that the other launcher refuses is not compared.

#[expect(dead_code, reason = "the launcher's other tests use the rest")]
#[path = "launcher/harness.rs"]
mod harness;

use fastrand::Rng;
use ferry_sys::cpu_topology::{CpuList, Resource, Topology};
use ferry_test_harness::{Skip, TestResult};
use harness::*;
use std::collections::BTreeMap;
use std::process::{Command, ExitCode};

const TOPOLOGIES: [&str; 5] = [
    "package:2 l3:1 l2:4 core:1 pu:1",
    "package:2 [numa] l3:2 l2:2 core:1 pu:2",
    "package:2 group:2 [numa] l3:1 l2:3 core:1 pu:2(indexes=2*12:1*2)",
    "package:1 l3:1 group:2 [numa] l2:2 core:2 pu:1",
    "package:4 [numa] l3:2 l2:3 core:1 pu:1(indexes=6*4:1*6)",
];

/// Options, then variables.
type Line = (String, Vec<(&'static str, String)>);

/// The host and the CPUs of each rank; `None` if the launcher refused.
type Map = Option<Vec<(String, CpuList)>>;

struct Peer {
    name: &'static str,
    line_count: usize,
    generate_line: fn(&mut Rng, &Topology) -> Line,
    read_map: fn(&mut Command, &Topology) -> Map,
}

fn main() -> ExitCode {
    ferry_test_harness::run_tests![maps_match_open_mpi, maps_match_hydra, maps_match_intel_mpi]
}

fn maps_match_open_mpi() -> TestResult {
    let (generate_line, read_map) = (generate_open_mpi_line, read_open_mpi_map);
    compare_maps(&Peer { name: "openmpi", line_count: 300, generate_line, read_map })
}

fn maps_match_hydra() -> TestResult {
    let (generate_line, read_map) = (generate_hydra_line, read_hydra_map);
    compare_maps(&Peer { name: "mpich", line_count: 80, generate_line, read_map })
}

fn maps_match_intel_mpi() -> TestResult {
    let (generate_line, read_map) = (generate_intel_line, read_intel_map);
    compare_maps(&Peer { name: "intel", line_count: 80, generate_line, read_map })
}

fn compare_maps(peer: &Peer) -> TestResult {
    let mut tool = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../tools/peer"));
    let output = tool.args(["prefix", peer.name]).output().unwrap();
    if !output.status.success() {
        return Err(Skip(format!("run tools/peer install {}", peer.name)));
    }
    let directory = format!("{}/bin", String::from_utf8(output.stdout).unwrap().trim());
    let line_count =
        peer.line_count * if std::env::var_os("FERRY_TEST_SLOW").is_some() { 5 } else { 1 };
    let (mut random, mut compared_count, mut differences) = (Rng::with_seed(1), 0, Vec::new());
    for _ in 0..line_count * 2 {
        let description = choose(&mut random, &TOPOLOGIES);
        let topology = Topology::parse_synthetic(description).unwrap();
        let (options, variables) = (peer.generate_line)(&mut random, &topology);
        let mut command = create_command(format!("{directory}/mpiexec"));
        command
            .env("PATH", format!("{directory}:/usr/bin:/bin"))
            .env("HOME", env!("CARGO_TARGET_TMPDIR"));
        command.env("HWLOC_SYNTHETIC", description).envs(variables.clone());
        let Some(expected) = (peer.read_map)(command.args(options.split_whitespace()), &topology)
        else {
            continue;
        };
        let mut ferry = create_mpirun_command(&format!("--dry-run {options} true"));
        let result = ferry.env("FERRY_TOPOLOGY", description).envs(variables.clone()).run();
        let format_line = |(rank, (host, cpus))| format!("rank {rank} host {host} cpus {cpus}\n");
        let expected: String = expected.into_iter().enumerate().map(format_line).collect();
        if result.stdout != expected {
            let abbreviate = |text: &str| {
                let fields = text.lines().map(|line| Vec::from_iter(line.split(' ')));
                fields.map(|fields| format!(" {}:{}", fields[3], fields[5])).collect::<String>()
            };
            let (expected, actual) = (abbreviate(&expected), abbreviate(&result.stdout));
            differences.push(format!(
                "{description}: {variables:?} {options}\n  expected{expected}\n  actual  {actual}{}",
                result.stderr
            ));
        }
        compared_count += 1;
        if compared_count == line_count {
            break;
        }
    }
    assert!(differences.is_empty(), "{} differ:\n{}", differences.len(), differences.join("\n"));
    assert_eq!(compared_count, line_count, "{} refused too many lines", peer.name);
    Ok(())
}

fn choose<T: Copy>(random: &mut Rng, items: &[T]) -> T {
    items[random.usize(..items.len())]
}

fn get_local_name() -> String {
    ferry_bootstrap::job::get_host_name()
}

fn generate_open_mpi_line(random: &mut Rng, topology: &Topology) -> Line {
    use Resource::*;
    let levels = [
        ("socket", Package),
        ("numa", NumaNode),
        ("l3cache", L3Cache),
        ("l2cache", L2Cache),
        ("core", Core),
    ];
    let count_instances = |resource| topology.list_instances(resource).len();
    let counts_threads = random.u8(..5) == 0;
    let cpu_count = count_instances(if counts_threads { HardwareThread } else { Core });
    let level_index = random.usize(..levels.len());
    let (level, resource) = levels[level_index];
    let form = random.u8(..12);
    let cpus_per_instance =
        if form < 6 { (cpu_count / count_instances(resource)).max(1) } else { 4 };
    let cpus_per_rank = choose(random, &[1, 1, 1, 2, 2, 3, 4]).min(cpus_per_instance);
    let per_instance = random.usize(1..=cpus_per_instance / cpus_per_rank);
    let (mut options, mut host_capacity) = match form {
        0..2 => (format!("--map-by {level}"), cpu_count / cpus_per_rank),
        2 => (format!("--map-by {level}:SPAN"), cpu_count / cpus_per_rank),
        3..6 => (
            format!("--map-by ppr:{per_instance}:{level}"),
            per_instance * count_instances(resource),
        ),
        6 => (format!("--map-by ppr:{per_instance}:node"), per_instance),
        7 => (format!("{} {per_instance}", choose(random, &["-N", "--npernode"])), per_instance),
        8 => (format!("--npersocket {per_instance}"), per_instance * count_instances(Package)),
        9 | 10 => {
            (format!("--map-by {}", choose(random, &["slot", "node"])), cpu_count / cpus_per_rank)
        }
        _ => (String::new(), cpu_count / cpus_per_rank),
    };
    host_capacity = host_capacity.max(1);
    match cpus_per_rank {
        1 => {}
        _ if options.starts_with("--map-by") => options += &format!(":PE={cpus_per_rank}"),
        _ => options += &format!(" --cpus-per-proc {cpus_per_rank}"),
    }
    // Without a level to bind to, Ferry has a default of its own.
    let cpu_name = if counts_threads { "hwthread" } else { "core" };
    match (cpus_per_rank, random.u8(..3)) {
        (2.., 0 | 1) => {}
        (1, 0) if form < 6 || form == 8 => {}
        (1, 0 | 1) => {
            options += &format!(" --bind-to {}", choose(random, &levels[level_index..]).0)
        }
        _ => options += &format!(" --bind-to {cpu_name}"),
    }
    if counts_threads {
        options += " --use-hwthread-cpus";
    }
    if random.u8(..3) == 0 {
        let policies = ["slot", "node", "fill", "span"];
        options +=
            &format!(" --rank-by {}", choose(random, &policies[..if form < 6 { 4 } else { 2 }]));
    }
    let host_count = random.usize(1..=3);
    if host_count > 1 {
        let hosts = ["a", "b", "c"].map(|name| format!("{name}:{cpu_count}"));
        options += &format!(" --host {}", hosts[..host_count].join(","));
    }
    // Open MPI rounds `-n` up to fill the last instance of a `ppr`.
    let step = if matches!(form, 3..6 | 8) { per_instance } else { 1 };
    if random.u8(..4) > 0 {
        options +=
            &format!(" -n {}", random.usize(1..=host_capacity * host_count).next_multiple_of(step));
    }
    (options, Vec::new())
}

fn read_open_mpi_map(command: &mut Command, topology: &Topology) -> Map {
    command.args(["--allow-run-as-root", "--prtemca", "prte_do_not_resolve", "1"]);
    let output = command.args(["--do-not-launch", "--display", "map", "true"]).run().stdout;
    let (mut host, mut ranks) = ("", BTreeMap::new());
    for line in output.lines() {
        if let Some(rest) = line.strip_prefix("Data for node: ") {
            host = rest.split('\t').next().unwrap();
        } else if let Some((_, rest)) = line.split_once("Process rank: ") {
            // Such as `3 Bound: package[0][core:L2-3]`.
            let (rank, binding) = rest.split_once(" Bound: ").unwrap();
            let mut cpus = Vec::new();
            for (name, list) in binding.split(['[', ']']).filter_map(|it| it.split_once(":L")) {
                let (numbers, cores) =
                    (CpuList::parse(list).unwrap(), topology.list_instances(Resource::Core));
                // Open MPI prints the operating system's number for a single hardware thread.
                match name == "hwt" || cores[0].len() == 1 {
                    true => cpus.extend(numbers.iter()),
                    false => cpus.extend(numbers.iter().flat_map(|index| cores[index].clone())),
                }
            }
            let cpus = if cpus.is_empty() { topology.cpus().to_vec() } else { cpus };
            let is_local = get_local_name().split('.').next() == Some(host);
            let host = if is_local { get_local_name() } else { host.into() };
            ranks.insert(rank.parse::<u32>().unwrap(), (host, cpus.into_iter().collect()));
        }
    }
    (!ranks.is_empty()).then(|| ranks.into_values().collect())
}

fn generate_hydra_line(random: &mut Rng, topology: &Topology) -> Line {
    let levels = ["machine", "socket", "numa", "l3cache", "l2cache", "core", "hwthread"];
    let cpu_count = topology.cpus().len();
    let options = match random.u8(..8) {
        0 => "-bind-to rr".into(),
        1 => {
            let [first, second, third] = [(); 3].map(|()| random.usize(..cpu_count - 1));
            format!("-bind-to user:{first}+{second},{third}-{}x2,{second}", third + 1)
        }
        2 => format!("-bind-to {}", choose(random, &levels)),
        3 | 4 => format!("-bind-to {}:{}", choose(random, &levels[4..]), random.usize(1..=4)),
        5 => format!("-bind-to {} -map-by {}", choose(random, &levels), choose(random, &levels)),
        6 => {
            let (unit, count) = (choose(random, &levels[5..]), random.usize(1..=3));
            format!("-bind-to {unit}:{count} -map-by {}", choose(random, &levels[..4]))
        }
        _ => format!(
            "-bind-to core:{} -map-by core:{}",
            random.usize(1..=2),
            choose(random, &[2, 4])
        ),
    };
    (format!("{options} -n {}", random.usize(1..=10)), Vec::new())
}

fn read_hydra_map(command: &mut Command, topology: &Topology) -> Map {
    let result = command.args(["-report-bindings", "echo"]).run();
    let rank_count = result.stdout.lines().filter(|line| line.is_empty()).count();
    let mut map = vec![(get_local_name(), topology.cpus().iter().copied().collect()); rank_count];
    // Such as `process 1 binding: 00110000`. An unbound rank has no line.
    for line in result.stdout.lines().filter_map(|line| line.strip_prefix("process ")) {
        let (rank, bits) = line.split_once(" binding: ").unwrap();
        map[rank.parse::<usize>().unwrap()].1 = bits.match_indices('1').map(|it| it.0).collect();
    }
    result.status.success().then_some(map)
}

/// Omits the forms in which Intel MPI 2021.17 departs from its reference, which Ferry follows: lists
/// of processors, and an order for domains larger than a core.
fn generate_intel_line(random: &mut Rng, topology: &Topology) -> Line {
    let domains =
        ["core", "1", "omp", "omp:compact", "cache3", "numa", "socket", "node", "auto", "auto"];
    let mut variables = vec![("OMP_NUM_THREADS", choose(random, &["1", "2"]).into())];
    let mut rank_count = random.usize(1..=10);
    match random.u8(..12) {
        0 => variables.push(("I_MPI_PIN", "off".into())),
        1 => {
            let cpu_count = topology.cpus().len();
            let masks = (0..rank_count).map(|_| format!("{:#x}", random.u32(1..1 << cpu_count)));
            variables.push(("I_MPI_PIN_DOMAIN", format!("[{}]", Vec::from_iter(masks).join(","))));
        }
        2..6 => {
            let orders = ["compact", "bunch", "spread", "scatter"];
            variables.push(("I_MPI_PIN_ORDER", choose(random, &orders).into()));
            variables.push(("I_MPI_PIN_DOMAIN", "core".into()));
            rank_count = rank_count.min(7);
        }
        _ => {
            let domain = choose(random, &domains);
            variables.push(("I_MPI_PIN_DOMAIN", domain.into()));
            // In a single package, Intel MPI gives an odd rank to the last NUMA node, Ferry to the first.
            if domain == "auto" && topology.list_instances(Resource::Package).len() == 1 {
                rank_count = rank_count.next_multiple_of(2);
            }
        }
    }
    (format!("-n {rank_count}"), variables)
}

fn read_intel_map(command: &mut Command, _: &Topology) -> Map {
    let result = command.args(["sh", "-c", "echo rank $PMI_RANK $I_MPI_PIN_INFO"]).run();
    let parse_line = |line: &str| {
        let (rank, cpus) = line.strip_prefix("rank ")?.split_once(' ')?;
        Some((rank.parse().ok()?, (get_local_name(), CpuList::parse(cpus)?.iter().collect())))
    };
    // Any other output is a warning that a variable was not obeyed.
    let ranks: BTreeMap<u32, _> = result.stdout.lines().map(parse_line).collect::<Option<_>>()?;
    (result.status.success() && result.stderr.is_empty()).then(|| ranks.into_values().collect())
}
