//! Call sites that are cheap to record, and that any process can later resolve to a file and line.

use crate::call_site::is_library_function;
use crate::crash::backtrace::{locate_frame, walk_stack};
use crate::crash::symbolizer::{parse_locations, run_addr2line};
use crate::crash::text_buffer::TextBuffer;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::ffi::{CStr, CString};
use std::path::Path;
use std::rc::Rc;

/// How the names of Ferry's shared libraries start, in every ABI and language.
const LIBRARY_PREFIXES: [&str; 6] =
    ["libmpi.", "libmpi_", "libmpich", "libmpicxx", "libmpifort", "libferry"];

/// More than the library's own frames in a call.
const STATIC_FRAME_COUNT: usize = 48;

/// A site must fit in one packet.
const MAX_PATH_BYTES: usize = 512;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum RecordedSite {
    #[default]
    Unknown,
    /// One offset, or those of the innermost frames if Ferry is linked into the executable.
    Code {
        module: String,
        offsets: Vec<usize>,
    },
    Resolved(String),
}

impl RecordedSite {
    /// "file:line", or else the function and the offset in its module. It runs `addr2line`.
    pub fn resolve(&self) -> Option<String> {
        let (module, offsets) = match self {
            Self::Unknown => return None,
            Self::Resolved(text) => return Some(text.clone()),
            Self::Code { module, offsets } => (module, offsets),
        };
        static OUTPUT: parking_lot::Mutex<TextBuffer<{ 64 << 10 }>> =
            parking_lot::Mutex::new(TextBuffer::new());
        let mut output = OUTPUT.lock();
        output.clear();
        run_addr2line(&CString::new(&**module).ok()?, offsets.iter().copied(), &mut output);
        let iter_locations = |index| parse_locations(output.as_bytes(), index);
        let is_library_frame = |&index: &usize| {
            let function = iter_locations(index).last().and_then(|location| location.0);
            function.is_some_and(|name| is_library_function(&String::from_utf8_lossy(name)))
        };
        let index = match offsets.len() {
            1 => 0,
            frame_count => (0..frame_count).rfind(is_library_frame)? + 1,
        };
        let address = format!("{}+{:#x}", get_file_name(module), offsets.get(index)?);
        Some(match iter_locations(index).next().unwrap_or_default() {
            (_, Some(line)) => shorten_path(&String::from_utf8_lossy(line)),
            (Some(function), _) => format!("{} ({address})", String::from_utf8_lossy(function)),
            _ => address,
        })
    }
}

fn get_file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// Relative to the working directory, if it is below that.
fn shorten_path(path: &str) -> String {
    let directory = std::env::current_dir().unwrap_or_default();
    let path = Path::new(path);
    path.strip_prefix(directory).unwrap_or(path).display().to_string()
}

#[derive(Default)]
pub struct SiteRecorder {
    is_library_address: BTreeMap<usize, bool>,
    sites: BTreeMap<Vec<usize>, Rc<RecordedSite>>,
    addresses: Vec<usize>,
    own_module: Option<&'static CStr>,
}

impl SiteRecorder {
    /// The application's call that this thread is in. Equal sites share one `Rc`.
    pub fn record_current(&mut self) -> Rc<RecordedSite> {
        let Self { is_library_address, sites, addresses, own_module } = self;
        let own_module = *own_module.get_or_insert_with(|| {
            locate_frame(get_file_name as *const () as usize).module.unwrap_or_default()
        });
        let is_static = own_module.is_empty();
        let is_in_library = |address| {
            let frame = locate_frame(address);
            let module = frame.module.unwrap_or_default();
            let name = get_file_name(module.to_str().unwrap_or_default());
            // A profiling tool's wrapper is not the call site either.
            frame.exported_name.is_some_and(|name| name.to_bytes().starts_with(b"MPI_"))
                || module == own_module
                || LIBRARY_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
        };
        addresses.clear();
        walk_stack(&mut |address, _| {
            let is_library =
                *is_library_address.entry(address).or_insert_with(|| is_in_library(address));
            if is_static == is_library {
                addresses.push(address);
            }
            is_library && addresses.len() < STATIC_FRAME_COUNT
        });
        if let Some(site) = sites.get(addresses) {
            return site.clone();
        }
        let site = Rc::new(locate_site(addresses).unwrap_or_default());
        sites.entry(addresses.clone()).or_insert(site).clone()
    }
}

/// All `addresses` are in one module.
fn locate_site(addresses: &[usize]) -> Option<RecordedSite> {
    let path = match locate_frame(*addresses.first()?).module?.to_str().ok()? {
        "" => std::env::current_exe().ok()?,
        path => std::path::absolute(path).ok()?,
    };
    let module = path.to_str().filter(|path| path.len() <= MAX_PATH_BYTES)?.to_owned();
    let offsets = addresses.iter().map(|&address| locate_frame(address).offset).collect();
    Some(RecordedSite::Code { module, offsets })
}
