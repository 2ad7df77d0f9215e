//! The source location of the application's current MPI call.

use super::helper_thread;
use std::backtrace::Backtrace;

/// "file:line" if the application has debugging information, or else its function's name.
///
/// This reads the binary, so it is slow.
pub fn find_call_site() -> Option<String> {
    let trace = Backtrace::force_capture();
    // Resolving symbols takes more stack than the calling thread may have.
    let resolve = move || find_outermost_caller(&trace.to_string(), is_library_function);
    helper_thread::spawn_with_signals_blocked("ferry-symbols", resolve).ok()?.join().ok()?
}

/// Whether a function is part of Ferry, or of a binding over it.
pub(crate) fn is_library_function(function: &str) -> bool {
    let function = function.trim_start_matches('<').to_ascii_lowercase();
    ["ferry", "mpi_", "pmpi_", "ompi_", "mpir_", "__mpi"]
        .iter()
        .any(|prefix| function.starts_with(prefix))
}

fn demangle(symbol: &str) -> Option<String> {
    // The demangler also accepts a bare type, so it would turn a C function `f` into `float`.
    cpp_demangle::Symbol::new(symbol).ok().filter(|_| symbol.starts_with("_Z"))?.demangle().ok()
}

/// A frame is a line "N: function", then perhaps a line "at file:line:column".
fn find_outermost_caller(
    trace: &str,
    is_library_function: impl Fn(&str) -> bool,
) -> Option<String> {
    let mut frames: Vec<(&str, Option<&str>)> = Vec::new();
    for line in trace.lines().map(str::trim) {
        match line.strip_prefix("at ") {
            Some(location) => frames.last_mut()?.1 = Some(location),
            None => frames.push((line.split_once(": ").map_or(line, |frame| frame.1), None)),
        }
    }
    let (function, location) =
        *frames.get(frames.iter().rposition(|frame| is_library_function(frame.0))? + 1)?;
    let Some(location) = location else {
        return (function != "<unknown>")
            .then(|| demangle(function).unwrap_or(format!("{function}()")));
    };
    let location = location.trim_start_matches("./");
    let has_column = location.rsplit(':').nth(1).is_some_and(|line| line.parse::<u32>().is_ok());
    Some(if has_column { location.rsplit_once(':')?.0 } else { location }.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn caller_is_reported_by_location_or_function_name() {
        let find_site = |outer_frames: &str| {
            let trace = format!(
                "   0: library\n      at a.rs:1:1\n   1: std\n   2: library\n{outer_frames}"
            );
            find_outermost_caller(&trace, |function| function == "library")
        };
        assert_eq!(find_site("   3: main\n      at ./ring.c:12:5\n").as_deref(), Some("ring.c:12"));
        assert_eq!(find_site("   3: MAIN__\n      at /a/b.f90:7\n").as_deref(), Some("/a/b.f90:7"));
        assert_eq!(find_site("   3: solve\n   4: main\n").as_deref(), Some("solve()"));
        assert_eq!(find_site("   3: _ZN4mesh4haloEi\n").as_deref(), Some("mesh::halo(int)"));
        assert_eq!(find_site("   3: f\n").as_deref(), Some("f()"));
        assert_eq!(find_site("   3: <unknown>\n"), None);
    }
}
