fn main() {
    ferry_codegen::build(ferry_codegen::Library::OpenMpi);
}
