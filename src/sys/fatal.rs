//! Failures that no error handler can recover from.

/// Unwinds to the entry point, which names the rank and the call, and ends the job.
pub struct Fatal(pub String);

/// `message` states the cause and, if there is one, the fix.
#[cold]
pub fn fatal(message: impl std::fmt::Display) -> ! {
    std::panic::resume_unwind(Box::new(Fatal(message.to_string())))
}
