//! Generates the Rust of a fast path: fast conversions, a call of the core, and the stores.

use crate::Function;
use crate::conversions::{expand_template, generate_store_with, is_result, split_passing_mode};
use crate::table::{FastPath, Fragment};

/// A block that evaluates to `None` if the fast path does not apply. Otherwise it evaluates to
/// `Some(())` for a lock-free path, and to `Some` of the call's `Result` for the others.
pub fn generate_fast_path_body(function: &Function, fast_path: &FastPath) -> String {
    let (mut lines, mut scopes, mut core_call) = (Vec::new(), Vec::new(), String::new());
    for (index, fragment) in fast_path.fragments.iter().enumerate() {
        match fragment {
            Fragment::Text(text) => core_call += &text.replace("$mpi", "call.mpi"),
            Fragment::Argument { names, kind } => {
                let variable = format!("argument_{index}");
                let conversion = expand_template(kind.fast_read, names, &names.join(", "));
                core_call += &format!("{}{variable}", split_passing_mode(kind.fast_read).0);
                match conversion.contains("$body") {
                    true => scopes.push(conversion.replace("$variable", &variable)),
                    false => lines.push(format!("let mut {variable} = {conversion};")),
                }
            }
        }
    }
    let core_call = scopes.iter().rfold(core_call, |body, scope| scope.replace("$body", &body));
    let outputs: Vec<_> = function.parameters().filter(|p| is_result(p)).collect();
    let check_pointer = |name| format!("let {name}_pointer = ArgumentPointer::try_new({name})?;");
    lines.extend(outputs.iter().flat_map(|p| &p.names).map(check_pointer));
    let pattern = outputs.iter().map(|p| p.names[0].as_str()).collect::<Vec<_>>().join(", ");
    let stores: String =
        outputs.iter().map(|p| generate_store_with(p.kind.fast_write, p)).collect();
    lines.push(match (fast_path.is_lock_free, outputs.is_empty()) {
        (true, _) => format!("let ({pattern}) = {core_call}?; {stores} Some(())"),
        (false, true) => format!("{core_call}.into_fast_path_result()"),
        (false, false) => {
            format!("Some({core_call}.into_fast_path_result()?.map(|({pattern})| {{ {stores} }}))")
        }
    });
    format!("{{\n        {}\n    }}", lines.join("\n        "))
}
