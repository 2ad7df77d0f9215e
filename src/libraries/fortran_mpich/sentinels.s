common_block 4, mpifcmb5, MPIFCMB5
common_block 4, mpifcmb9, MPIFCMB9
common_block 4, mpifcmba, MPIFCMBA
common_block 28, mpipriv1, MPIPRIV1
common_block 24, mpipriv2, MPIPRIV2
common_block 2, mpiprivc, MPIPRIVC
variable 4, MPIR_F08_MPI_BOTTOM
variable 4, MPIR_F08_MPI_IN_PLACE
variable 20, MPIR_F08_MPI_STATUS_IGNORE_OBJ
variable 20, MPIR_F08_MPI_STATUSES_IGNORE_OBJ
variable 1, __mpi_f08_link_constants_MOD_mpi_argv_null
variable 1, __mpi_f08_link_constants_MOD_mpi_argvs_null
variable 4, __mpi_f08_link_constants_MOD_mpi_buffer_automatic
variable 4, __mpi_f08_link_constants_MOD_mpi_errcodes_ignore
variable 4, __mpi_f08_link_constants_MOD_mpi_unweighted
variable 4, __mpi_f08_link_constants_MOD_mpi_weights_empty
