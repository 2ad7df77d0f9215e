use ferry_codegen::fortran::{Flavor, build};

fn main() {
    build(Flavor::Ferry);
}
