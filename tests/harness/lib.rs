//! The harness for tests with a prerequisite, since the standard one cannot skip at run time.
//!
//! A test target sets `harness = false`, and its `main` calls [`run_tests!`].

use libtest_mimic::{Arguments, Completion, Trial};
use std::process::ExitCode;

/// Why a test cannot run on this machine.
pub struct Skip(pub String);

/// A test fails by panicking.
pub type TestResult<T = ()> = Result<T, Skip>;

/// A test's name and function.
pub type Test = (&'static str, fn() -> TestResult);

/// Runs the listed functions, each under its path as its name.
#[macro_export]
macro_rules! run_tests {
    ($($test:path),+ $(,)?) => {
        $crate::run_tests(&[$((stringify!($test), $test)),+])
    };
}

pub fn run_tests(tests: &[Test]) -> ExitCode {
    let create_trial = |&(name, test): &Test| {
        Trial::ignorable_test(name, move || match test() {
            Ok(()) => Ok(Completion::Completed),
            Err(Skip(reason)) => Ok(Completion::ignored_with(reason)),
        })
    };
    libtest_mimic::run(&Arguments::from_args(), tests.iter().map(create_trial).collect())
        .exit_code()
}
