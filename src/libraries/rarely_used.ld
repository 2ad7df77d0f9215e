/* Moves the code that many jobs never run away from the rest. A page fault maps 64 kB around the
   address, so otherwise each rank would have more than half of the library resident. The patterns
   match Rust's mangled names, where each module's name follows its length. */
SECTIONS {
  .text.rarely_used : {
    *(.text.*9ferry_mpi4file* .text.*15files_functions*)
    *(.text.*9ferry_mpi6window* .text.*19one_sided_functions*)
    *(.text.*9ferry_mpi7dynamic* .text.*19processes_functions* .text.*15ferry_bootstrap5spawn*)
    *(.text.*9ferry_mpi4tool* .text.*9ferry_mpi7session* .text.*18sessions_functions* .text.*14tool_interface* .text.*9ferry_mpi7profile*)
    *(.text.*9ferry_mpi5check* .text.*13memory_bounds* .text.*9ferry_mpi5hooks* .text.*hook_arguments* .text.*13recorded_site* .text.*14signature_hash* .text.*14ferry_protocol11annotations*)
    *(.text.*9ferry_mpi8topology* .text.*20topologies_functions*)
    *(.text.*9ferry_mpi11comm_create* .text.*23communicators_functions* .text.*16groups_functions*)
    *(.text.*19datatypes_functions* .text.*9ferry_mpi4pack* .text.*12ferry_memory6layout5moves*)
    *(.text.*8datatype9construct* .text.*8datatype5array* .text.*12ferry_memory6layout4walk*)
    *(.text.*20attributes_functions* .text.*16errors_functions* .text.*14info_functions* .text.*3abi9callbacks*)
    *(.text.PMPI_*_c .text.PMPI_File_* .text.PMPI_Win_* .text.PMPI_T* .text.PMPI_*_init)
    *(.text.*10collective6gather* .text.*10collective4tree*)
    *(.text.*10collective10all_to_all* .text.*10collective8neighbor*)
    *(.text.*10collective12hierarchical* .text.*14reduce_scatter*)
    *(.text.*10collective14reduction_tree* .text.*10collective5start* .text.*19execute_nonblocking*)
    *(.text.*10collective6shared8exchange* .text.*6shared6reduce*15PackedReduction*4scan*)
    *(.text.*6shared6reduce10two_levels* .text.*6shared6reduce4scan* .text.*19apply_user_function*)
    *(.text.*20collective_functions* .text.*10collective17create_persistent*)
    *(.text.*24point_to_point_functions* .text.*14point_to_point8buffered* .text.*11partitioned*)
    *(.text.*9ferry_mpi5stall* .text.*14ferry_protocol8deadlock* .text.*12ferry_report* .text.*procfs*)
    *(.text.*5slice4sort* .text.*6blake3*)
    *(.text.*12ferry_memory4cuda* .text.*13device_memory*)
    *(.text.*15ferry_transport3tcp*)
    *(.text.*15ferry_transport9libfabric* .text.*7connect10open_links*)
    *(.text.*15ferry_transport5verbs* .text.*12ferry_memory6pinned*)
    *(.text.*15ferry_bootstrap9scheduler* .text.*11free_memory* .text.*11node_memory*11SharedBlock*)
    *(.text.*9ferry_sys5crash9backtrace* .text.*9ferry_sys5crash10symbolizer* .text.*9ferry_sys5crash5fault* .text.*5crash12print_report*)
    *(.text.*14combine_blocks* .text.*19combine_elementwise*)
    *(.text.*12combine_avx2*)
    *(.text.*14combine_avx512*)
    *(.text.*12cpp_demangle* .text.*14rustc_demangle* .text.*12backtrace_rs* .text.*5gimli* .text.*9addr2line* .text.*11miniz_oxide*)
  }
} INSERT BEFORE .text;
