fn main() {
    let source = "wide_float.c";
    println!("cargo::rerun-if-changed={source}");
    // A fused multiply-add would make a result depend on the compiler's choices.
    cc::Build::new().file(source).flag("-ffp-contract=off").compile("ferry_wide_float");
}
