common_block 4, mpi_fortran_bottom, MPI_FORTRAN_BOTTOM
common_block 4, mpi_fortran_in_place, MPI_FORTRAN_IN_PLACE
common_block 24, mpi_fortran_status_ignore, MPI_FORTRAN_STATUS_IGNORE
common_block 24, mpi_fortran_statuses_ignore, MPI_FORTRAN_STATUSES_IGNORE
common_block 4, mpi_fortran_errcodes_ignore, MPI_FORTRAN_ERRCODES_IGNORE
common_block 4, mpi_fortran_unweighted, MPI_FORTRAN_UNWEIGHTED
common_block 4, mpi_fortran_weights_empty, MPI_FORTRAN_WEIGHTS_EMPTY
common_block 1, mpi_fortran_argv_null, MPI_FORTRAN_ARGV_NULL
common_block 1, mpi_fortran_argvs_null, MPI_FORTRAN_ARGVS_NULL

/* Open MPI 5.0 has no MPI_BUFFER_AUTOMATIC, so no application refers to this one. */
variable 4, mpi_fortran_buffer_automatic
