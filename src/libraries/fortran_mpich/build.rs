use ferry_codegen::Library;
use ferry_codegen::fortran::build;

fn main() {
    build(Library::Mpich);
}
